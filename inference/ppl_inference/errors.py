"""The errors that a declaration can cause."""


class ModelError(ValueError):
    """The rules do not cover a model, or its data do not fit it."""


def refusal(site: str, reason: str, remedy: str) -> ModelError:
    return ModelError(f"site {site!r} {reason}. {remedy}.")

"""The error that the command shows as one line, without a traceback."""


class InputError(ValueError):
    """A file, an option or a corpus cannot be used; the message names the cause and a remedy."""


def check_counts(**counts: int) -> None:
    for name, count in counts.items():
        if count < 1:
            raise InputError(f"{name} must be at least 1, not {count}.")

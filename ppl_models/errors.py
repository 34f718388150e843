"""The error that the command shows as one line, without a traceback."""


class InputError(ValueError):
    """A file, an option or a corpus cannot be used; the message names the cause and a remedy."""


class WordsWithheld(InputError):
    """The words of the training messages are needed, and the fit was saved without them."""

    def __init__(self, need: str = "this") -> None:
        super().__init__(
            f"{need} needs the words of the training messages, which a checkpoint and a fit saved without its text "
            "do not hold. Use a fit that was saved whole, or give the messages again as new ones."
        )


def check_counts(**counts: int) -> None:
    for name, count in counts.items():
        if count < 1:
            raise InputError(f"{name} must be at least 1, not {count}.")

"""The error that the command shows as one line, without a traceback."""


class InputError(ValueError):
    """A file, an option or a corpus cannot be used; the message names the cause and a remedy."""


class WordsWithheld(InputError):
    """The words of the training messages are needed, and the fit was saved without them. Its argument says by what."""

    def __str__(self) -> str:
        need = self.args[0] if self.args else "this"
        return (
            f"{need} needs the words of the training messages, which a checkpoint, a slim fit and a fit saved "
            "without its text do not hold. Use a fit that was saved whole."
        )


def check_counts(**counts: int) -> None:
    for name, count in counts.items():
        if count < 1:
            raise InputError(f"{name} must be at least 1, not {count}.")

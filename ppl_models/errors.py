"""The error that the command shows as one line, without a traceback."""


class InputError(ValueError):
    """A file, an option or a corpus cannot be used; the message names the cause and a remedy."""

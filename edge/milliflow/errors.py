"""Errors meant for users. Each message gives the cause and, where there is one, the remedy."""


class MilliflowError(Exception):
    """The base of every error that the command line prints without a traceback."""

    exit_code = 1


class InputError(MilliflowError, ValueError):
    """A file, setting or argument that cannot be used. Trying again will not help."""

    exit_code = 2


class EngineError(MilliflowError, RuntimeError):
    """An inference engine could not be built or run."""


def printable(text: str) -> str:
    """Text from a device or a peer, made safe for a log or a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)

"""Errors whose message is written for the user."""


class StitchmarkError(Exception):
    """Something that the user can put right. The command line prints it without a traceback."""


class InputError(StitchmarkError, ValueError):
    """An argument, data set or file that cannot be used."""


class SuspectError(StitchmarkError):
    """A suspect model gave no usable answers, so there is no verdict either way."""

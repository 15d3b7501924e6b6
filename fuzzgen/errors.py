"""The errors that a user is meant to read. Each says what happened and what to do."""


class FuzzgenError(Exception):
    """A task failed, for example because its build failed or the disk is full."""

    exit_status = 1


class InputError(FuzzgenError):
    """A flag, a file or the machine's set-up must change before the command can work."""

    exit_status = 2

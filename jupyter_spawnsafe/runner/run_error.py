"""What stops `run` and `verify`."""


class RunError(Exception):
    """The code cannot be run, or cannot be compared. Each argument is one line of the message."""

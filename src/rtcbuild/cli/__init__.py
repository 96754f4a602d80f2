"""The command line: the only part of rtcbuild that prints or exits."""

from rtcbuild.runtime.errors import Error


class UsageError(Error):
    """The command line is wrong in a way that its parser cannot see."""

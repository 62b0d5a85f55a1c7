"""The error that the product raises for anything a user can put right."""


class ZooError(ValueError):
    """A one-line message that names the cause. The command line prints it without a traceback."""

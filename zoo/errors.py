"""The error that the product raises for anything a user can put right."""


class ZooError(ValueError):
    """A one-line message that names the cause. The command line prints it without a traceback."""


class SkippedPhoto(UserWarning):
    """Names a photo that cannot be read, and that the work goes on without."""

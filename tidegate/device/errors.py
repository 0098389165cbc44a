"""The errors that the agent's user is meant to read."""


class DeviceError(Exception):
    """An error for the user, whose text names the cause and any remedy."""


class Busy(DeviceError):
    """The application is using the database. Try again soon."""

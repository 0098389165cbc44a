"""The errors that the agent's user is meant to read."""


class DeviceError(Exception):
    """Its text names the cause and, where there is one, the remedy."""


class Busy(DeviceError):
    """The application is using the database. Try again soon."""

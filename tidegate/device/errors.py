"""The error that the agent's user is meant to read."""


class DeviceError(Exception):
    """Its text names the cause and, where there is one, the remedy."""

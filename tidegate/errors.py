"""The errors that refuse a request. Each message is written for the person who made it."""

__all__ = ["Conflict", "Denied", "Invalid", "NotFound", "Unavailable"]


class NotFound(Exception):
    """What the request names does not exist."""


class Conflict(Exception):
    """The request does not apply in the current state, such as resuming an active lineage."""


class Denied(Exception):
    """The request's token does not allow it."""


class Invalid(Exception):
    """The request is malformed, or has a value that is not allowed."""

    def __init__(self, *message: object, field: str | None = None) -> None:
        super().__init__(*message)
        self.field = field
        """The parameter that is wrong, for a form to mark."""


class Unavailable(Exception):
    """A server that the request needs does not answer. It may work later."""

"""Why a request cannot be carried out. The message is written for the person who made it."""


class NotFound(Exception):
    """There is no such thing."""


class Conflict(Exception):
    """The request does not apply to the thing as it is now."""


class Invalid(Exception):
    """The request is wrong in itself."""


class Unavailable(Exception):
    """A server that the request needs does not answer. It may work later."""

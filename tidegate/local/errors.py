"""The one error of the local stack."""


class StackError(Exception):
    """The stack cannot start or be reached. The message is for the user and holds no secret."""

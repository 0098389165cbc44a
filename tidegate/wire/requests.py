"""The requests, other than verify's, that the cloud puts to an agent on verify's channels."""

from __future__ import annotations

import base64
import hashlib

# Each is a `request_kind`. A status lists those that its agent `answers`.
LOG, ROTATE = "log", "rotate"

MAX_LOG_LINES = 500
MAX_LOG_BYTES = 64_000
MAX_LINE_LENGTH = 1000

PASSWORD_HASH_PATTERN = "^[A-Za-z0-9+/]{48}$"


def password_hash(password: str, salt: bytes) -> str:
    """Return the hash that RabbitMQ keeps of a password. `salt` has 4 bytes."""
    return base64.b64encode(salt + hashlib.sha256(salt + password.encode()).digest()).decode()

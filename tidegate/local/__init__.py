"""Fetches and supervises a local Kafka, RabbitMQ and PostgreSQL, and the roles on top of them.

`stack` is what `tidegate up` runs, and `control` drives such a stack from another process. It may
import `db`, `access` and the models. The roles run as child processes, and are never imported.
"""

from tidegate.local.endpoints import Endpoints, read_endpoints
from tidegate.local.errors import StackError
from tidegate.local.folder import default_data_dir

__all__ = ["Endpoints", "StackError", "default_data_dir", "read_endpoints"]

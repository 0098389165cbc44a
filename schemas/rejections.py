"""Why a device's message is refused. A refused message becomes a dead letter."""

from enum import StrEnum

__all__ = ["RESENT_WHEN_CHAINED", "Code", "Refused"]


class Code(StrEnum):
    """The reason for a refusal, as receipts and dead letters give it."""

    INVALID_JSON = "invalid_json"
    INVALID_PAYLOAD = "invalid_payload"
    INVALID_FORMAT_VERSION = "invalid_format_version"
    UNSUPPORTED_FORMAT_VERSION = "unsupported_format_version"
    TENANT_FIELDS = "envelope_unstripped_tenant_fields"
    INVALID_BATCH_ID = "invalid_batch_id"
    BATCH_TOO_MANY_ROWS = "batch_too_many_rows"
    PAYLOAD_TOO_LARGE = "payload_too_large"
    INVALID_NUMBER_ENCODING = "invalid_number_encoding"
    ROW_COUNT_MISMATCH = "row_count_mismatch"
    CURSOR_TIMESTAMP_MISMATCH = "cursor_timestamp_mismatch"
    INVALID_ROW_ID = "invalid_row_id"
    DUPLICATE_BATCH_SEQ = "duplicate_batch_seq"
    STALE_BATCH_SEQ = "stale_batch_seq"
    SEQUENCE_GAP = "sequence_gap"
    TOO_LATE = "too_late"
    STALE_EPOCH = "stale_epoch"
    LINEAGE_OVER_CAPACITY = "lineage_over_capacity"
    TOO_MANY_LINEAGES = "too_many_lineages"
    UNSUPPORTED_REQUEST_KIND = "unsupported_request_kind"
    UNKNOWN_DEVICE = "unknown_device"
    INVALID_COMPACT = "invalid_compact"
    UNKNOWN_REFERENCE = "unknown_reference"
    INTERNAL_ERROR = "internal_error"


RESENT_WHEN_CHAINED = frozenset(
    {Code.SEQUENCE_GAP, Code.TOO_LATE, Code.STALE_EPOCH, Code.LINEAGE_OVER_CAPACITY}
)
"""A chained device still has these batches, so their dead letters need no payload."""


class Refused(Exception):
    """A device's message is refused. `detail` explains `code`, in at most 1,000 characters."""

    def __init__(self, code: Code, detail: str) -> None:
        super().__init__(f"{code}: {detail}")
        self.code = code
        self.detail = detail[:1000]

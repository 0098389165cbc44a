"""The checks that every message from a device must pass, whatever its kind.

None of them builds the message's tree, so a payload far past a limit costs little memory.
"""

import re
from functools import cache
from itertools import accumulate
from operator import add
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from tidegate.schemas.rejections import Code, Refused
from tidegate.schemas.uplink import MAX_ROWS

UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
MAX_DEPTH = 32
TENANT_FIELDS = ("device_id", "org_id", "project_id", "fleet_id")

T = TypeVar("T")

_BOM = b"\xef\xbb\xbf"
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_AS_BITS = bytes.maketrans(b"[{]}", b"1100")
# How the depth changes along each run of eight brackets.
_RISES = [list(accumulate(1 if bit == "1" else -1 for bit in f"{n:08b}")) for n in range(256)]
_NET_RISE = bytes(rises[-1] % 256 for rises in _RISES)
_HIGHEST_RISE = bytes(max(0, *rises) for rises in _RISES)
# A call into C holds up every other thread, so the brackets are checked this many at a time.
_SLICE = 32_768
_TOO_DEEP = f"nested deeper than {MAX_DEPTH}"


class Envelope(Struct):
    """The fields that decide a rejection's code, not yet decoded. An absent one is empty."""

    format_version: Raw = Raw()
    batch_id: Raw = Raw()
    request_kind: Raw = Raw()
    rows: Raw = Raw()
    tables: Raw = Raw()
    conditions: Raw = Raw()
    device_id: Raw = Raw()
    org_id: Raw = Raw()
    project_id: Raw = Raw()
    fleet_id: Raw = Raw()


def without_bom(payload: bytes) -> bytes:
    return payload.removeprefix(_BOM)


def check_envelope(payload: bytes) -> Envelope:
    try:
        payload.decode()
        envelope = msgspec.json.decode(payload, type=Envelope)
    except UnicodeDecodeError as error:
        raise Refused(Code.INVALID_JSON, f"not UTF-8 at byte {error.start}") from None
    except RecursionError:
        raise Refused(Code.INVALID_JSON, _TOO_DEEP) from None
    except msgspec.ValidationError:
        raise Refused(Code.INVALID_JSON, "not a JSON object") from None
    except msgspec.DecodeError as error:
        raise _malformed(payload, str(error)) from None
    check_depth(payload, MAX_DEPTH)
    _check_version(bytes(envelope.format_version))
    if present := [name for name in TENANT_FIELDS if getattr(envelope, name)]:
        raise Refused(Code.TENANT_FIELDS, f"the envelope holds {', '.join(present)}")
    return envelope


def brackets_of(json: bytes) -> bytes:
    """Return the brackets outside strings, as `1` for an opening and `0` for a closing one."""
    unescaped = json.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in json else json
    structure = unescaped.translate(_AS_BITS, _NOT_STRUCTURE).replace(b'""', b"")
    return re.sub(rb'"[^"]*"', b"", structure)


def check_depth(valid_json: bytes, limit: int) -> None:
    """Refuse JSON that is nested deeper than `limit`. It takes one step for eight brackets."""
    bits, depth = brackets_of(valid_json), 0
    if len(bits) <= 2 * limit:
        return
    for start in range(0, len(bits), _SLICE):
        part = bits[start : start + _SLICE]
        octets = (int(part, 2) << -len(part) % 8).to_bytes((len(part) + 7) // 8, "big")
        depths = accumulate(memoryview(octets.translate(_NET_RISE)).cast("b"), initial=depth)
        if max(map(add, depths, octets.translate(_HIGHEST_RISE))) > limit:
            raise Refused(Code.INVALID_JSON, _TOO_DEEP)
        depth += 2 * int.from_bytes(octets, "big").bit_count() - len(part)


def is_longer(array: Raw, limit: int) -> bool:
    """Whether this is an array of more than `limit` items, which is at most `MAX_ROWS`."""
    try:
        head = msgspec.json.decode(array, type=_array_head())
    except msgspec.DecodeError:
        return False
    return bool(getattr(head, f"item{limit}"))


def decode_part(data: bytes | Raw, as_type: type[T], path: str = "$") -> T:
    """Decode the part of a checked message that stands at `path`."""
    try:
        return msgspec.json.decode(data, type=as_type)
    except msgspec.DecodeError as error:
        problem, _, at = str(error).partition(" - at `$")
        code = Code.INVALID_NUMBER_ENCODING if "out of range" in problem else Code.INVALID_PAYLOAD
        raise Refused(code, f"{problem} - at `{path}{at or '`'}") from None


@cache
def _array_head() -> Any:
    # Decoding into this skips the items that it has no field for, where a list would keep them.
    fields = [(f"item{n}", Raw, Raw()) for n in range(MAX_ROWS + 1)]
    return msgspec.defstruct("ArrayHead", fields, array_like=True)


def _malformed(payload: bytes, problem: str) -> Refused:
    if found := re.search(r"\(byte (\d+)\)", problem):
        at = int(found[1])
        if bare := re.match(rb".?(NaN|Infinity)", payload[max(at - 1, 0) : at + 9], re.DOTALL):
            return Refused(Code.INVALID_NUMBER_ENCODING, f"a bare {bare[1].decode()} at byte {at}")
    return Refused(Code.INVALID_JSON, problem)


def _check_version(version: bytes) -> None:
    if version == b"1":
        return
    shown = version[:40].decode(errors="replace") or "missing"
    if version.isdigit() and version != b"0":
        raise Refused(Code.UNSUPPORTED_FORMAT_VERSION, f"format_version is {shown}, not 1")
    if version in (b"", b"null") or version.lstrip(b"-").isdigit():
        raise Refused(Code.INVALID_FORMAT_VERSION, f"format_version is {shown}")
    raise Refused(Code.INVALID_PAYLOAD, f"format_version is {shown}, not an integer")

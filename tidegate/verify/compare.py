"""Compares a device's table with the values that are really in the mirror.

Each side builds a digest tree of its rows, and ranges whose digests differ are narrowed to keys.
The two trees are not from the same moment, so those keys are only suspects. One counts as different
if the mirror, having caught up, disagrees with the device while the device's row has not changed.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field

from tidegate.mirror.read.reads import MirrorRow
from tidegate.retention.rules import Expiry
from tidegate.verify.device import DeviceSide, ScanAnswer
from tidegate.verify.mirror import MirrorSide, digests_of
from tidegate.verify.models import MAX_DIFFERENCES, Difference
from tidegate.wire.digests import DIGITS, DigestTree
from tidegate.wire.times import Span

_RANGES_PER_REQUEST = 256
# A request of this size, and its answer, fit the packet limit of any broker.
_KEYS_PER_REQUEST, _KEY_BYTES_PER_REQUEST = 500, 16_000
_TRIES = 3


@dataclass
class Comparison:
    device_rows: int = 0
    mirror_rows: int = 0
    differences: list[Difference] = field(default_factory=list)
    more: bool = False
    """Whether it stopped at `MAX_DIFFERENCES`."""
    changing_rows: int = 0
    """Rewritten so fast that they could not be compared."""
    ignored_columns: list[str] = field(default_factory=list)
    """Those that the device sends, and the review leaves out of the mirror."""
    erased_rows: int = 0
    """On the device, and kept out of the mirror because an operator erased them."""
    expiry: Expiry | None = None
    expired_rows: int | None = None
    """How many of the device's rows that left out. None if its agent cannot leave any out."""

    @property
    def may_be_expired(self) -> bool:
        """Whether the only rows that still differ are missing, and retention may be why."""
        kinds = {each.kind for each in self.differences if not each.repaired}
        return bool(self.expiry) and self.expired_rows is None and kinds == {"missing"}

    @property
    def equal(self) -> bool:
        return not self.more and all(each.repaired for each in self.differences)


def compare(
    device: DeviceSide,
    mirror: MirrorSide,
    *,
    repair: bool,
    before_repair: Callable[[int], None] | None = None,
) -> Comparison:
    """Find the rows that differ between the device and the mirror.

    With `repair` the device sends those rows again, unless there are too many. Raises `Conflict` if
    the two cannot be compared now, and `Unavailable` if one does not answer.
    `before_repair` is given the number of differences, before the device is asked for any row.
    """
    table = device.begin()
    mirror.catch_up(table)
    columns = mirror.mapped(table.schema_hash, table.columns)
    expiry = mirror.expiry(table.schema_hash)
    result = Comparison(ignored_columns=[name for name in table.columns if name not in columns])
    result.expiry = expiry
    left_out: list[Span] = []

    def finish_scan() -> ScanAnswer:
        mirror.catch_up(scan := device.scan(columns, expiry))
        result.device_rows, result.expired_rows = scan.row_count, scan.expired_rows
        return scan

    with closing(DigestTree()) as digest_tree:
        if mirror.lineage.keep_history:  # Only the scan tells which rows to leave out.
            scan = finish_scan()
            if expiry and scan.expired_rows is not None:
                left_out = [expiry.span] if scan.by_span else expiry.guessed_spans
            oldest = (mirror.lineage.epoch_rank, scan.oldest_commit_seq)
            for page in mirror.pages():
                rows = _unexpired(page, expiry.column, left_out) if expiry else page
                result.mirror_rows += len(rows)
                # What the device pruned long ago is left out, or every range would differ.
                rows = [row for row in rows if (row.epoch_rank, row.commit_seq) >= oldest]
                _add_rows(digest_tree, rows, columns)
        else:  # Both sides read at once.
            for rows in mirror.pages():
                device.keep_scanning(columns)
                _add_rows(digest_tree, rows, columns)
            has_moved = finish_scan().queued_commit_seq != table.queued_commit_seq
            result.mirror_rows = mirror.count() if has_moved else digest_tree.size
        suspects = _find_suspects(device, digest_tree, mirror.lineage.keep_history)
        requests = _by_request(suspects)
        while not result.more and (keys := next(requests, None)):
            found, changing = _confirm_differences(device, mirror, columns, keys)
            erased = mirror.erased([each.key for each in found if each.kind == "missing"])
            result.differences += [each for each in found if each.key not in erased]
            result.erased_rows += len(erased)
            result.changing_rows += changing
            result.more = len(result.differences) > MAX_DIFFERENCES
    result.differences = sorted(result.differences[:MAX_DIFFERENCES], key=lambda d: d.key)
    if repair and result.differences and before_repair:
        before_repair(len(result.differences))
    if repair and not result.more:
        wrong = result.differences
        if expiry and not left_out:  # A missing row may be expired, and would come back as live.
            wrong = [each for each in wrong if each.kind != "missing"]
        by_key = {each.key: each for each in wrong}
        for keys in _by_request(by_key):
            _repair_rows(device, mirror, columns, [by_key[key] for key in keys])
        repaired = [each.kind for each in wrong if each.repaired]
        result.mirror_rows += repaired.count("missing") - repaired.count("extra")
    return result


def _unexpired(rows: list[MirrorRow], column: str, spans: list[Span]) -> list[MirrorRow]:
    return [row for row in rows if not any(each.holds(row.values.get(column)) for each in spans)]


def _add_rows(digest_tree: DigestTree, rows: list[MirrorRow], columns: list[str]) -> None:
    digest_tree.add([row.key for row in rows], digests_of(rows, columns))


def _by_request(keys: Iterable[str]) -> Iterator[list[str]]:
    """Group keys into as many as one request takes."""
    group: list[str] = []
    size = 0
    for key in keys:
        group.append(key)
        size += len(key.encode())
        if len(group) == _KEYS_PER_REQUEST or size >= _KEY_BYTES_PER_REQUEST:
            yield group
            group, size = [], 0
    if group:
        yield group


def _find_suspects(device: DeviceSide, ours: DigestTree, allow_extra: bool) -> Iterator[str]:
    """Yield the keys whose digests differ between the two trees.

    It goes depth first, so that a mirror that is all wrong costs no more than its first keys.
    """
    pending = [""]
    while pending:
        asked = [pending.pop() for _ in range(min(len(pending), _RANGES_PER_REQUEST))]
        answered = device.ranges(asked)
        pending += asked[len(answered) :]
        for prefix, theirs in zip(asked, answered, strict=False):
            if theirs.parts is not None:
                pairs = zip(DIGITS, theirs.parts, ours.parts(prefix), strict=True)
                pending += [prefix + digit for digit, there, here in pairs if there != here]
                continue
            for key, digest in ours.rows(prefix):
                there = theirs.rows.pop(key, None)
                if there != digest and (there or not allow_extra):
                    yield key
            yield from theirs.rows


def _confirm_differences(
    device: DeviceSide, mirror: MirrorSide, columns: list[str], keys: list[str]
) -> tuple[list[Difference], int]:
    """Return the suspects that do differ, and how many changed too often to tell."""
    found = []
    for _ in range(_TRIES):
        if not keys:
            break
        before = device.keys(keys)
        mirror.catch_up(before)
        rows = mirror.find(keys)
        digests, unequal = dict(zip(rows, digests_of(rows.values(), columns), strict=True)), {}
        for key, then in zip(keys, before.keys, strict=True):
            held = digests[key].hex() if key in rows else None
            if held != then.digest and (then.digest or not mirror.lineage.keep_history):
                unequal[key] = then
        keys = []
        if not unequal:
            break
        after = device.keys(list(unequal))
        # A row that came and went between the two answers shows only in the mirror's number.
        meanwhile = range(before.queued_commit_seq + 1, after.queued_commit_seq + 1)
        for (key, then), now in zip(unequal.items(), after.keys, strict=True):
            if now != then or (key in rows and rows[key].commit_seq in meanwhile):
                keys.append(key)
            elif key in rows:
                found.append(Difference(key, "changed" if now.digest else "extra"))
            else:
                found.append(Difference(key, "missing"))
    return found, len(keys)


def _repair_rows(
    device: DeviceSide, mirror: MirrorSide, columns: list[str], differences: list[Difference]
) -> None:
    keys = [each.key for each in differences]
    device.keys(keys, resend=True)
    left = {each.key for each in _confirm_differences(device, mirror, columns, keys)[0]}
    for each in differences:
        each.repaired = each.key not in left

"""Takes erased rows out of the row events that wait for Kafka. Other rows keep their events."""

from bisect import bisect_left, insort
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import msgspec
from msgspec import Struct

from tidegate.erasure.rows.identity import Stored, device_key, number_in
from tidegate.erasure.rows.rules import ErasedValue, Sieve
from tidegate.lineages.rules.changes import Version
from tidegate.lineages.rules.versions import Reason
from tidegate.mirror.rules.exact import from_column
from tidegate.mirror.rules.mapping import MappedColumn
from tidegate.row_events.publisher import Heading, heading_of
from tidegate.row_events.rules.encoded import field_texts
from tidegate.row_events.rules.fields import EXACT, Field
from tidegate.schemas.row_events import NULL, RowEventBatch
from tidegate.schemas.values import Value

_decode_values = msgspec.json.Decoder(dict[str, Value]).decode


class Sighting(Struct, eq=False):
    """The last event so far of a row that has had an erased value."""

    event: Heading
    value: ErasedValue
    is_followed: bool = True
    until: Version | None = None
    """From when on its key is known to be free, or another row's."""

    def among(self, stored: Iterable[Stored]) -> Stored | None:
        """Find the row among the versions of its key. A snapshot can have given it a later one."""
        if (number := number_in(self.event.key)) is not None:
            return next((each for each in stored if each.number == number), None)
        later = (each for each in stored if each.version >= self.event.version)
        found = min(later, key=lambda each: each.version, default=None)
        return found if found and not (self.until and self.until <= found.version) else None


class ValueSearch:
    """Follows a topic's batches in order, and takes out each row from where it has a value on.

    An event can have a value that the mirror has since overwritten.
    """

    def __init__(
        self,
        sieve: Sieve,
        fields: Sequence[Field],
        columns: Iterable[MappedColumn],
        *,
        dry_run: bool,
    ) -> None:
        self._sieve, self._fields, self._dry_run = sieve, fields, dry_run
        self._wanted = {EXACT, *(each for each in fields if each.source in sieve.names)}
        self._columns = {(each.name, each.type): each for each in columns}
        self._last: dict[tuple[str, str], Sighting] = {}
        self.sightings: list[Sighting] = []

    def __call__(self, batch: RowEventBatch) -> None:
        dropped, emptied = [], []
        for n, rest in enumerate(batch.rest):
            event, before = heading_of(rest), batch.before[n]
            last = self._last.get((event.device, device_key(event.key)))
            followed = last.value if last and last.is_followed else None
            is_own = last is not None and last.event.key == event.key
            if earlier := (followed if is_own else None) or self._value_in(before, event):
                emptied.append(n)
            if last and self._goes_on(last, event, has_before=before != NULL):
                last.event, last.is_followed = event, True
                dropped.append(n)
            elif event.op != "d":
                value = earlier if event.op == "u" else None
                if value := value or self._value_in(batch.after[n], event):
                    self.sightings.append(Sighting(event, value))
                    self._last[event.device, device_key(event.key)] = self.sightings[-1]
                    dropped.append(n)
        if not self._dry_run:
            _take_out(batch, dropped, emptied)

    def _goes_on(self, last: Sighting, event: Heading, *, has_before: bool) -> bool:
        """Return whether an event writes a sighted row again. Otherwise note how that has ended."""
        if event.op != "d" and event.version == last.event.version:
            return True  # A kept row has moved to another key.
        if event.key != last.event.key:
            return False
        # After a restore or a replacement, another row may take the key with no delete.
        if last.is_followed and event.op in "ur" and event.generation == last.event.generation:
            return True
        last.is_followed = False
        is_free = event.reason == Reason.DEVICE and (event.op == "d" or not has_before)
        last.until = last.until or (event.version if is_free else None)
        return False

    def _value_in(self, row: bytes, event: Heading) -> ErasedValue | None:
        texts = field_texts(row, self._fields, self._wanted)
        exact = _decode_values(texts.pop(EXACT, "{}"))
        if not exact.keys().isdisjoint(self._sieve.names):
            return self._sieve.find(event.device, exact)
        for field, text in texts.items():
            column = self._columns.get((field.column, field.type))
            value = from_column(text, column) if column else text
            if found := self._sieve.find(event.device, {field.source or "": value}):
                return found
        return None


def note_moves(
    batch: RowEventBatch,
    device: str,
    stored: Mapping[str, list[tuple[Version, bool]]],
    erased: Collection[int | None],
) -> None:
    """Add to `stored` the versions at which kept rows gave up their keys, by `erased` numbers.

    A kept row that a restore has brought back is no longer stored at that version.
    """
    for n, key in _keys_of(batch, device):
        number, versions = number_in(key), stored.get(device_key(key))
        if versions and number is not None and (event := heading_of(batch.rest[n])).op == "r":
            insort(versions, (event.version, number in erased))


def without_rows(
    batch: RowEventBatch, device: str, stored: Mapping[str, Sequence[tuple[Version, bool]]]
) -> None:
    """Take a device's erased rows out of a batch.

    `stored` has, by key and in order, each stored version and whether it is erased. A row's last
    version is stored, so an event is of the row that has the next version from its own on.
    """
    dropped, emptied = [], []
    for n, key in _keys_of(batch, device):
        if not (versions := stored.get(device_key(key))):
            continue
        event = heading_of(batch.rest[n])
        following = bisect_left(versions, (event.version, False))
        if event.op != "d" and following < len(versions) and versions[following][1]:
            dropped.append(n)
        # The cloud's own deletes have no version, and a row may go on after one.
        is_unplaced = event.op == "d" and event.reason != Reason.DEVICE
        if is_unplaced or (event.op in "dr" and following and versions[following - 1][1]):
            emptied.append(n)
    _take_out(batch, dropped, emptied)


def _keys_of(batch: RowEventBatch, device: str) -> Iterator[tuple[int, str]]:
    prefix = f"{device}/".encode()
    own = ((n, key) for n, key in enumerate(batch.keys) if key.startswith(prefix))
    return ((n, key[len(prefix) :].decode()) for n, key in own)


def _take_out(batch: RowEventBatch, dropped: Iterable[int], emptied: Collection[int]) -> None:
    """Drop some events, and leave others without their `before`."""
    for n in emptied:
        batch.before[n] = NULL
    if gone := set(dropped):
        for part in (batch.keys, batch.before, batch.after, batch.rest):
            part[:] = [each for n, each in enumerate(part) if n not in gone]

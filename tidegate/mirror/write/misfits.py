"""Notes the misfits that a write has left NULL, in its transaction, so none goes unreported."""

from collections import Counter
from collections.abc import Sequence

from tidegate.db.connections import Connection, load_queries
from tidegate.db.faults import blame_database
from tidegate.mirror.rules.cells import Cells
from tidegate.mirror.rules.mapping import MappedColumn

_SQL = load_queries(__name__)


class Misfits(Counter[tuple[str, MappedColumn]]):
    """Counts by device and column. A row that is written twice counts twice, until a recount."""

    def add(self, devices: Sequence[str], cells: Cells) -> None:
        """`devices` has the device of each of the cells' rows."""
        for column, positions in cells.misfits.items():
            for device, rows in Counter(map(devices.__getitem__, positions)).items():
                self[device, column] += rows

    def save(self, connection: Connection, review_id: int) -> None:
        if self:
            rows = [(device, each.name, each.source, n) for (device, each), n in self.items()]
            with blame_database():
                connection.execute(_SQL["add"], [*map(list, zip(*rows, strict=True)), review_id])

"""Keeps left-out columns out of a new schema's proposal, and says where their values remain."""

from collections.abc import Sequence

from tidegate.db.connections import Connection
from tidegate.erasure import erased_columns
from tidegate.mirror.rules.mapping import Mapping
from tidegate.mirror.tables import column_types, quoted, run
from tidegate.mirror.write.renamed_keys import key_columns
from tidegate.reviews import store as reviews
from tidegate.reviews.rules.left_out import Approved, suspects_from_table, suspects_in_table
from tidegate.reviews.rules.proposal import matching_pattern
from tidegate.reviews.store import Review
from tidegate.schemas.values import Value
from tidegate.sources.store import get_source


def find_suspects(
    connection: Connection,
    review: Review,
    approved: Sequence[Review],
    samples: Sequence[dict[str, Value]],
) -> dict[str, str]:
    """Return the schema's columns that may be left-out ones, each with a name for that one.

    `approved` are the approved schemas of the same table.
    """
    if review.mapping:
        return {}
    earlier = [*map(_as_approved, approved), *_erased_before_approval(connection, review)]
    found = suspects_in_table(review.schema, earlier)
    elsewhere = {} if approved else _from_other_tables(connection, review)
    return elsewhere | {
        name: repr(was)
        for name, was in found.items()
        if name != was and not _has_mirrored_values(connection, approved, name, samples)
    }


def left_out_warnings(review: Review, mapping: Mapping, suspects: dict[str, str]) -> list[str]:
    """Warn of the suspects that are left out, and of left-out values that the mirror has anyway."""
    key, written = key_columns(review), review.mapping.columns if review.mapping else ()
    warnings = [
        f"{name!r} is left out, since it may be the left-out column {was}. If it is not, choose "
        "to mirror it"
        for name, was in suspects.items()
    ]
    warnings += [
        f"{name!r} is left out, but it is part of the key, so _key has its value in the mirror, "
        "the history and row events"
        for name in mapping.ignored
        if name in key and review.schema.kind == "rows"
    ]
    return warnings + [
        f"{column.name!r} and _exact keep the values of {column.source!r} that are mirrored "
        "already. To remove them, use `tidegate columns erase`"
        for column in written
        if column.source in mapping.ignored and column.source not in key
    ]


def _erased_before_approval(connection: Connection, review: Review) -> list[Approved]:
    """Return the table's waiting schemas that have an erased column, as they would be approved."""
    table = review.source_table
    erased = {each.name for each in erased_columns.of_table(connection, review.source, table)}
    waiting = reviews.of_table(connection, review.source_id, table, "queued") if erased else []
    return [
        Approved(each.schema, sorted(names))
        for each in waiting
        if each.id != review.id and (names := erased & each.schema.names)
    ]


def _from_other_tables(connection: Connection, review: Review) -> dict[str, str]:
    if not (others := reviews.with_ignored_columns(connection, review.source_id)):
        return {}
    table, found = review.source_table, dict[str, str]()
    patterns = get_source(connection, review.source).policy.auto_approve_tables
    patterns = [each for each in patterns if matching_pattern([each], table) is not None]
    for other in others:
        suspects = suspects_from_table(
            review.schema,
            _as_approved(other),
            same_name=other.source_table.lower() == table.lower(),
            same_pattern=matching_pattern(patterns, other.source_table) is not None,
            came_later=bool(other.decided_at and other.decided_at < review.created_at),
        )
        found = {n: f"{was!r} of {other.source_table!r}" for n, was in suspects.items()} | found
    return found


def _has_mirrored_values(
    connection: Connection,
    approved: Sequence[Review],
    name: str,
    samples: Sequence[dict[str, Value]],
) -> bool:
    """Return whether most samples of a column are in the mirror under its name, so it is itself."""
    values = {str(v) for row in samples if isinstance(v := row.get(name), str | int | float)}
    for each in approved:
        assert each.mapping
        column = next((c.name for c in each.mapping.columns if c.source == name), None)
        if column and column in column_types(connection, each.source, each.mapping.table):
            table, text = quoted(each.source, each.mapping.table), f"{quoted(column)}::text"
            query = f"SELECT count(DISTINCT {text}) FROM {table} WHERE {text} = ANY ($1::text[])"
            ((found,),) = run(connection, query, [list(values)])
            return bool(found * 2 > len(values))
    return False


def _as_approved(review: Review) -> Approved:
    assert review.mapping
    no_room = review.no_room
    return Approved(review.schema, [name for name in review.mapping.ignored if name not in no_room])

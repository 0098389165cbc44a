"""What each scope may do and see, and which scopes a person has."""

import copy
from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple, TypeVar, cast, get_args

from tidegate.access.models import Grant, Scope
from tidegate.terminal import inert

T = TypeVar("T")

WITHHELD = "(withheld from the scope monitor)"

_LADDER: tuple[Scope, ...] = get_args(Scope)
# The causes of `why` whose details Tidegate words itself, from names and figures.
_PLAIN_CAUSES = {
    *("offline", "silent", "at_cap", "catching_up", "in_review", "operator_paused", "split"),
    *("job_running", "values_do_not_fit", "new_generation", "duplicate_identity", "retention"),
    *("control_unacknowledged", "source_queued", "source_queue_full", "source_overflowed"),
}


def rank(scope: Scope) -> int:
    return _LADDER.index(scope)


def allows(held: Scope, needed: Scope) -> bool:
    """Each scope has all the rights of those before it."""
    return rank(held) >= rank(needed)


class Person(NamedTuple):
    name: str
    subject: str
    """The provider's id for them. Unlike a name, they cannot change it."""
    groups: list[str]


def claim(claims: Mapping[str, Any], name: str) -> Any:
    """Return the claim of this name, or else the one that its dots lead to."""
    outer, _, inner = name.partition(".")
    if name not in claims and inner and isinstance(claims.get(outer), dict):
        return claim(claims[outer], inner)
    return claims.get(name)


def person_of(claims: Mapping[str, Any], groups_claim: str) -> Person:
    """Read a provider's claims. The name has `<`, so no token can be given the same."""

    def text(*names: str) -> str:
        return next((inert(str(claims[name]))[:100] for name in names if claims.get(name)), "")

    email = () if claims.get("email_verified") in (False, "false") else ("email",)
    name = f"{text('name')} <{text(*email, 'preferred_username', 'sub')}>".lstrip()
    found = claim(claims, groups_claim)
    listed = found if isinstance(found, list) else [found]
    return Person(name, text("sub"), [inert(each) for each in listed if isinstance(each, str)])


def parse_grants(given: str | list[str]) -> list[Grant]:
    """Read one group's setting, whose texts are `SCOPE` or `SCOPE:SOURCE`."""
    parts = (each.partition(":") for each in ([given] if isinstance(given, str) else given))
    return [Grant(cast(Scope, scope), source or None) for scope, _, source in parts]


def grants_of(
    groups: Iterable[str], rights: Mapping[str, list[Grant]], sources: Collection[str]
) -> list[Grant]:
    """List what these groups allow, the widest first, without what another grant includes."""
    given = (each for group in groups for each in rights.get(group, ()))
    best = {each.source: each for each in sorted(given, key=lambda each: rank(each.scope))}
    everywhere = [best.pop(None)] if None in best else []
    return everywhere + [
        best[source]
        for source in sorted(sources)
        if source in best and not any(allows(e.scope, best[source].scope) for e in everywhere)
    ]


def without_values(answer: T) -> T:
    """Copy an answer, or its JSON, without the texts that may quote a row.

    A trigger or a device can put anything in an error, so no attempt is made to find the value in
    it. Fields are known by their names, which also covers answers that are added later.
    """
    match answer:
        case dict():
            return cast(T, _of_fields(answer))
        case list():
            return cast(T, [without_values(each) for each in answer])
        case tuple() if type(answer) is tuple:
            return cast(T, tuple(map(without_values, answer)))
    if not is_dataclass(answer) or isinstance(answer, type):
        return answer
    copied = copy.copy(answer)
    vars(copied).update(_of_fields({f.name: getattr(answer, f.name) for f in fields(answer)}))
    return cast(T, copied)


def _of_fields(values: dict[Any, Any]) -> dict[Any, Any]:
    return {name: _of_field(str(name), value, values) for name, value in values.items()}


def _of_field(name: str, value: Any, beside: dict[Any, Any]) -> Any:
    match name.rpartition("_")[2], value:
        case "labels", _:
            return value
        case "order", list() if name == "key_order":  # The keys of a column's JSON.
            return []
        case "details", [str(), *_] if beside.get("cause") not in _PLAIN_CAUSES:
            return [WITHHELD]
        case "error" | "detail", str() if value:
            return WITHHELD
        # One word is a code. Of the holds, only the breaker's quotes an error.
        case "reason", str() if value and not value.isidentifier():
            return WITHHELD if beside.get("hold") in (None, "materialization") else value
    return without_values(value)

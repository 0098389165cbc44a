"""Works out the steps from a deployment's configuration to a file's, and takes them.

Planning changes nothing, and finds the file's mistakes. Each step is an operation that an operator
could run alone, so it is audited and announced in the same way, and is safe to repeat.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from tidegate.configuration.models import ConfigChange
from tidegate.configuration.state import (
    ApprovedSchema,
    SourceConfig,
    contradictions,
    place_of,
    published,
)
from tidegate.db import clock
from tidegate.errors import Conflict, Invalid, NotFound, Unavailable
from tidegate.mirror.rules.mapping import Mapping
from tidegate.mirror.schema.ddl import plan_approval
from tidegate.publications.rules import Definition, check_definition
from tidegate.publications.service import Publishing
from tidegate.retention.service import RetentionPreview, settle_retentions
from tidegate.reviews import store as reviews
from tidegate.reviews.rules.schema import Classification
from tidegate.reviews.service import approve, open_ahead
from tidegate.reviews.store import Review
from tidegate.sources import store as sources
from tidegate.sources.agent_exclusions import excluded_only_by
from tidegate.sources.rules import Policy
from tidegate.sources.service import Provisioning
from tidegate.sources.store import Source

_MISTAKES_NAMED = 10


@dataclass
class ConfigPlan:
    steps: list[tuple[ConfigChange, Callable[[], object]]] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """What the deployment has and the file lacks."""

    @property
    def changes(self) -> list[ConfigChange]:
        return [change for change, _ in self.steps]

    def apply(self) -> None:
        """Take the steps in order. An error says how many were taken."""
        for done, (change, step) in enumerate(self.steps):
            try:
                step()
            except (Conflict, Invalid, NotFound, Unavailable) as error:
                raise type(error)(
                    f"{done} of {len(self.steps)} changes are made, and then {change.source}: "
                    f"{change.summary} failed: {error}. Apply the file again to go on"
                ) from None


def plan_configuration(
    provisioning: Provisioning,
    wanted: Sequence[SourceConfig],
    *,
    only: str | None,
    is_for_all_sources: bool,
    prune: bool,
) -> ConfigPlan:
    """Compare the file's sources with the deployment's. Raises `Invalid`, naming each mistake.

    `only` is the one source to compare. `prune` deletes those that the file lacks.
    """
    planner = _Planner(provisioning, is_for_all_sources=is_for_all_sources)
    present = {
        each.name: each
        for each in sources.all_sources(provisioning.connection)
        if not each.deleted_at and only in (None, each.name)
    }
    for each in wanted:
        planner.compare_source(each, present.pop(each.name, None))
    for name in present:
        if prune:
            planner.delete_source(name)
        else:
            planner.plan.kept.append(f"the source {name}")
    if planner.mistakes:
        raise Invalid("; ".join(planner.mistakes[:_MISTAKES_NAMED]))
    return planner.plan


class _Planner:
    def __init__(self, provisioning: Provisioning, *, is_for_all_sources: bool) -> None:
        self._is_for_all_sources = is_for_all_sources
        self._provisioning, self._connection = provisioning, provisioning.connection
        self.plan = ConfigPlan()
        self.mistakes: list[str] = []

    def compare_source(self, wanted: SourceConfig, present: Source | None) -> None:
        name, provisioning = wanted.name, self._provisioning
        self.mistakes += contradictions(wanted)
        previews: list[RetentionPreview] = []
        with self._at(f"sources.{name}.policy"):
            if not present or present.policy != wanted.policy:
                provisioning.check_policy(wanted.policy)
            if present:
                policy, previews = settle_retentions(self._connection, present, wanted.policy)
                wanted = replace(wanted, policy=policy)
        if not present:
            with self._at(f"sources.{name}"):
                sources.check_name_is_free(self._connection, name)
            details = list(_differences(Policy(), wanted.policy))
            change = ConfigChange("create", name, "create the source", details)
            self._add(change, partial(provisioning.create_source, name, wanted.policy))
        # Before the policy, which might approve a waiting schema in another way.
        self._compare_mappings(wanted, present)
        if present and (details := list(_differences(present.policy, wanted.policy))):
            details += [each.summary for each in previews]
            effects = list(_effects_on_exclusions(present.policy, wanted.policy))
            harms = bool(effects) or wanted.policy.expires_sooner_than(present.policy)
            change = ConfigChange("change", name, "change the policy", details + effects, harms)
            self._add(change, partial(provisioning.change_policy, name, lambda _: wanted.policy))
        if wanted.enabled != (not present or present.enabled):
            summary = "enable the source" if wanted.enabled else "disable the source"
            step = partial(provisioning.set_enabled, name, wanted.enabled)
            self._add(ConfigChange("change", name, summary), step)
        self._compare_publications(wanted, present)

    def delete_source(self, name: str) -> None:
        details = ["its accounts, tokens, queue and staged rows go, and its mirror stays"]
        change = ConfigChange("delete", name, "delete the source", details, destructive=True)
        self._add(change, partial(self._provisioning.delete_source, name, purge=False))

    def _compare_mappings(self, wanted: SourceConfig, present: Source | None) -> None:
        found = reviews.list_reviews(
            self._connection,
            source=wanted.name,
            source_table=None,
            status=None,
            after=0,
            limit=None,
        )
        unlisted = {review.fingerprint: review for review in found}
        for index, each in enumerate(wanted.approved):
            review = unlisted.pop(each.fingerprint, None)
            if review and review.mapping and review.mapping.places_like(each.mapping):
                with self._at(place_of(wanted.name, index, each)):
                    if each.partition:  # It is refused unless the table is partitioned so.
                        plan_approval(self._connection, review, each.choices(), [])
                continue
            with self._at(place_of(wanted.name, index, each)):
                review = review or _unopened(wanted.name, present.id if present else 0, each)
                self._add(self._preview(review, each), partial(self._approve, wanted.name, each))
        self.plan.kept += [
            f"the approved review {each.id} of {each.source}/{each.source_table}"
            for each in unlisted.values()
            if each.mapping
        ]

    def _compare_publications(self, wanted: SourceConfig, present: Source | None) -> None:
        """A new source has no tables yet, so its publications are checked when they are made."""
        unlisted = published(self._connection, present) if present else {}
        for name, definition in wanted.publications.items():
            if (old := unlisted.pop(name, None)) == definition:
                continue
            with self._at(f"sources.{wanted.name}.publications.{name}"):
                check_definition(definition, {})
                if present:
                    with self._connection.transaction():
                        self._publishing(wanted.name).check(name, definition)
                action: Literal["change", "create"] = "change" if old else "create"
                details = [f"{table.relation} -> {table.to}" for table in definition.tables]
                details.append(f"release: {definition.release}")
                change = ConfigChange(
                    action, wanted.name, f"{action} the publication {name}", details
                )
                self._add(
                    change, partial(self._publish, wanted.name, name, definition, old is None)
                )
        self.plan.kept += [f"the publication {wanted.name}/{name}" for name in unlisted]

    def _publish(self, source: str, name: str, definition: Definition, is_new: bool) -> None:
        publishing = self._publishing(source)
        (publishing.create if is_new else publishing.change)(name, definition)

    def _publishing(self, source: str) -> Publishing:
        found, actor = sources.get_source(self._connection, source), self._provisioning.actor
        return Publishing(self._connection, found, actor, self._is_for_all_sources)

    def _preview(self, review: Review, wanted: ApprovedSchema) -> ConfigChange:
        plan = plan_approval(self._connection, review, wanted.choices(), [])
        if plan.impact.obstacles:
            raise Conflict("; ".join(plan.impact.obstacles))
        what = f"the schema {wanted.schema.schema_hash[:12]} of {wanted.source_table}"
        details = list(_mapping_differences(review.mapping, wanted.mapping))
        details += plan.notes + [f"warning: {each}" for each in plan.impact.warnings]
        if review.mapping:
            drops = not set(wanted.mapping.ignored) <= set(review.mapping.ignored)
            return ConfigChange("amend", review.source, f"amend {what}", details, drops)
        if review.status == "rejected":
            details.append(f"warning: {review.decided_by} rejected it in review {review.id}")
        return ConfigChange("approve", review.source, f"approve {what}", details)

    def _approve(self, source: str, wanted: ApprovedSchema) -> None:
        connection, actor = self._connection, self._provisioning.actor
        review = open_ahead(connection, source, wanted.source_table, wanted.schema, [], actor)
        approve(connection, review, wanted.choices(), None, actor)

    def _add(self, change: ConfigChange, step: Callable[[], object]) -> None:
        self.plan.steps.append((change, step))

    @contextmanager
    def _at(self, place: str) -> Iterator[None]:
        """Note a refusal as a mistake at this place, and go on to find the others."""
        try:
            yield
        except (Conflict, Invalid) as error:
            self.mistakes.append(f"{place}: {error}")


def _unopened(source: str, source_id: int, wanted: ApprovedSchema) -> Review:
    """Return the review that this schema would get."""
    return Review(
        id=0,
        source_id=source_id,
        source=source,
        source_table=wanted.source_table,
        fingerprint=wanted.fingerprint,
        schema=wanted.schema,
        classification=Classification.AMBIGUOUS,
        status="queued",
        action_version=1,
        mapping=None,
        created_at=clock.now(),
        decided_at=None,
        decided_by=None,
        reason=None,
    )


def _differences(old: Policy, new: Policy) -> Iterator[str]:
    before, after = (dict(_flat(each.model_dump(mode="json"))) for each in (old, new))
    for name in before | after:
        if (was := before.get(name)) != (now := after.get(name)):
            yield f"{name}: {_shown(was)} -> {_shown(now)}"


def _effects_on_exclusions(old: Policy, new: Policy) -> Iterator[str]:
    before, after = (each.model_dump().get("agent") for each in (old, new))
    if lifted := excluded_only_by(before, after):
        yield f"devices send {', '.join(lifted)} again"
    if added := excluded_only_by(after, before):
        yield f"devices stop sending {', '.join(added)}"


def _flat(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _shown(value: object) -> str:
    return "not set" if value is None else json.dumps(value, ensure_ascii=False)


def _mapping_differences(old: Mapping | None, new: Mapping) -> Iterator[str]:
    if old is None:
        ignored = f", ignoring {', '.join(new.ignored)}" if new.ignored else ""
        yield f"into {new.table}{ignored}"
        return
    if old.table != new.table:
        yield f"mirror table: {old.table} -> {new.table}"
    before, after = (
        {each.source: f"{each.name} {each.type}" for each in mapping.columns}
        for mapping in (old, new)
    )
    for name in before | after:
        if before.get(name) != after.get(name):
            yield f"{name}: {before.get(name, 'ignored')} -> {after.get(name, 'ignored')}"

"""What the agent makes of the built-in publications: its configuration. No I/O and no clock.

Exclusions hold at once, and are never undone. Any other change is on trial until the cloud has
answered under it. Without an answer, the agent goes back to what last worked, and retries later.
"""

from __future__ import annotations

import json
import logging
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from tidegate.wire.settings import LEFT_OUT, Settings, merge, part_of

from ..errors import DeviceError
from ..settings.config import Config
from ..settings.from_cloud import TRIAL_SECONDS, configured, cuts_off, describe, sift

log = logging.getLogger(__name__)

NOTE = "cloud_settings"
_FIRST_RETRY_DELAY, _MAX_RETRY_DELAY = 60.0, 86_400.0
_UNDONE = "it has undone the settings, except for exclusions"
_SILENCE = f"the cloud did not answer for {TRIAL_SECONDS:g} s"


@dataclass(frozen=True)
class Remembered:
    """What outlasts a restart, and the loss of the state file. The field names are stored."""

    format_version: int = 1
    # Of each built-in publication, the edition that the fields below come from.
    editions: dict[str, str] = field(default_factory=dict)
    wanted: Settings = field(default_factory=dict)
    # The names in that edition that this agent does not take.
    refused: list[str] = field(default_factory=list)
    # The last settings under which the cloud has answered, without their exclusions.
    proved: Settings = field(default_factory=dict)
    # By table and `schema_hash`.
    left_out: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    # The policy's exclusions, which `wanted` may be too old to have.
    excluded: Settings = field(default_factory=dict)

    @classmethod
    def of(cls, stored: dict[str, Any] | None) -> Remembered:
        if stored and stored["format_version"] > cls.format_version:
            raise DeviceError("the state file has settings of a newer agent: use that one")
        return cls(**(stored or {}))

    @property
    def settings(self) -> Settings:
        """All that the cloud asks for."""
        return merge([self.wanted, self.excluded])


class CloudSettings:
    def __init__(self, own: Config, stored: dict[str, Any] | None) -> None:
        self._own, self._kept = own, Remembered.of(stored)
        self.is_on_trial = False
        self._undone_for: str | None = None
        # When the trial ends, or with no trial, when the next begins.
        self._due_at: float | None = None
        self._retry_delay = _FIRST_RETRY_DELAY
        self._begin_trial()

    @property
    def editions(self) -> dict[str, str]:
        return self._kept.editions

    def is_applied(self, name: str) -> bool:
        return name == LEFT_OUT or not (self.is_on_trial or self.error_of(name))

    def error_of(self, name: str) -> str | None:
        refused = ", ".join(self._kept.refused)[:300]
        if name == LEFT_OUT or not (self._undone_for or refused):
            return None
        if self._undone_for:
            return f"{_UNDONE}: {self._undone_for}"
        return f"its agent does not take the setting {refused} from the cloud"

    def take(self, name: str, edition: str, rows: Sequence[Sequence[Any]]) -> None:
        """Put an edition in force. `rows` are those of all its tables, in their order."""
        kept = replace(self._kept, editions={**self.editions, name: edition})
        try:
            self._keep(name, kept, rows)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            self._kept = replace(kept, refused=["that it cannot read"])
            self._settle()

    def forget(self, name: str) -> None:
        """Go back to the device's own settings, since the cloud has no such publication."""
        editions = {other: each for other, each in self.editions.items() if other != name}
        self._keep(name, replace(self._kept, editions=editions), [])

    def note_answer(self) -> None:
        """The cloud has answered a report that was made since the last change."""
        if self.is_on_trial:
            self._kept = replace(self._kept, proved=self._pacing)
            self.is_on_trial, self._undone_for, self._due_at = False, None, None
            self._settle()

    def pass_time(self, now: float, *, is_online: bool) -> bool:
        """End a trial that has had its time, or begin the next. Returns whether one has begun."""
        if self._due_at is None:
            self._due_at = now + TRIAL_SECONDS if self.is_on_trial else math.inf
        if now < self._due_at:
            return False
        if self.is_on_trial:
            self._undo(_SILENCE)
            self._due_at = now + self._retry_delay
            self._retry_delay = min(2 * self._retry_delay, _MAX_RETRY_DELAY)
        elif is_online:  # The fault stays reported until a trial passes.
            self._begin_trial()
        return self.is_on_trial

    @property
    def _pacing(self) -> Settings:
        return part_of(self._kept.wanted, exclusions=False)

    def _keep(self, name: str, kept: Remembered, rows: Sequence[Sequence[Any]]) -> None:
        if name == LEFT_OUT:
            left_out: dict[str, dict[str, list[str]]] = {}
            for table, schema_hash, columns in (row for row in rows if len(row) == 3):
                left_out.setdefault(table, {})[schema_hash] = list(map(str, json.loads(columns)))
            layers, _ = sift(merge(json.loads(row[1]) for row in rows if len(row) == 2))
            excluded = part_of(layers, exclusions=True)
            self._kept = replace(kept, left_out=left_out, excluded=excluded)
            self._settle()
            return
        wanted, refused = sift(merge(json.loads(text) for _, text in rows))
        self._kept = replace(kept, wanted=wanted, refused=refused)
        self._undone_for, self._retry_delay = None, _FIRST_RETRY_DELAY
        self._begin_trial()

    def _begin_trial(self) -> None:
        self.is_on_trial, self._due_at = self._pacing != self._kept.proved, None
        reason = cuts_off(configured(self._own, self._pacing)) if self.is_on_trial else None
        if reason and reason != cuts_off(self._own):
            self._undo(reason)
        else:
            self._settle()

    def _undo(self, reason: str) -> None:
        log.error("the cloud's settings are undone, except for exclusions: %s", reason)
        self.is_on_trial, self._undone_for = False, reason
        self._settle()

    def _settle(self) -> None:
        """Work out `config`, what a status says of it, and what the state file has to keep."""
        kept = self._kept
        pacing = self._pacing if self.is_on_trial else kept.proved
        settings = merge([pacing, part_of(kept.settings, exclusions=True)])
        self.config = replace(configured(self._own, settings), left_out=kept.left_out)
        self.in_force, self.stored = describe(self._own, settings), asdict(kept)

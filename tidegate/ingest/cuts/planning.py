"""Applies the rules of cuts to a transaction: to its new segments, or to staged batches."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import inf

from tidegate.completeness import store as proofs
from tidegate.completeness.rules import note_mirrored
from tidegate.ingest.cuts.rules import Cuts, Entry, is_overdue, retry_at
from tidegate.ingest.store import staging
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.jobs import store as jobs
from tidegate.jobs.models import Job
from tidegate.jobs.rules import covers, stops_writes
from tidegate.lineages.rules.changes import Need, Segment
from tidegate.lineages.rules.state import Lineage

_ENTRIES_AT_ONCE = 2000


class Torn(Exception):
    """A table's write failed, and others that need it were written. Roll the transaction back."""

    def __init__(self, device_id: int) -> None:
        self.device_id = device_id


class Planner:
    """Chooses what one transaction writes, and afterwards checks what that has left out."""

    def __init__(self, work: UnitOfWork, lineages: Iterable[Lineage]) -> None:
        self._work, self._lineages = work, lineages
        self._cuts: dict[int, Cuts] = {}
        self._written: defaultdict[int, list[tuple[str, Sequence[Need]]]] = defaultdict(list)
        self._moved: dict[int, Lineage] = {}

    def whole_among(self, ready: list[Segment], *, defer: bool) -> list[Segment]:
        """Return the new segments that may be written now. With `defer`, none of any cut may."""
        work, policy = self._work, self._work.policy
        bound = {
            each.lineage.device_id
            for each in ready
            if each.needs or (policy.together and policy.group_of(each.lineage.source_table))
        }
        if defer or not bound:
            return [each for each in ready if each.lineage.device_id not in bound]
        queues: dict[int, dict[str, list[Entry]]] = {each: defaultdict(list) for each in bound}
        for number, each in enumerate(ready):
            if each.lineage.device_id in queues:
                entry = Entry(
                    number, each.epoch_rank, each.batch.last_commit_seq, 0, work.out.now, each.needs
                )
                queues[each.lineage.device_id][each.lineage.source_table].append(entry)
        waiting: set[int] = set()
        for device_id, tables in self._by_device(bound).items():
            cuts = self._cuts[device_id] = Cuts(tables, queues[device_id], policy, work.out.now)
            counts = cuts.choose(inf).counts
            waiting.update(
                e.id for t, queue in cuts.queues.items() for e in queue[counts.get(t, 0) :]
            )
        return [each for number, each in enumerate(ready) if number not in waiting]

    def whole_in_staging(self, device_ids: set[int], size: int) -> dict[int, int]:
        """Return the id of the last staged batch to write, by lineage. Note why the others wait."""
        work, devices = self._work, self._by_device(device_ids)
        reports = proofs.reports_of(work.connection, device_ids)
        names = {each.device for tables in devices.values() for each in tables.values()}
        running = list(filter(stops_writes, jobs.running(work.connection, work.source.id, names)))
        writable: list[Lineage] = []
        for device_id, tables in devices.items():
            listed, faulty = reports.get(device_id, (None, []))
            cuts = self._cuts[device_id] = Cuts(
                tables, {}, work.policy, work.out.now, listed=listed
            )
            cuts.obstacles = dict.fromkeys(faulty, "fault")
            for table, lineage in tables.items():
                own = [job for job in running if covers(job, table, lineage.device)]
                if any(self._is_obstacle(job) for job in own):
                    cuts.obstacles[table] = "job"
                elif not own and self._may_try(lineage):
                    writable.append(lineage)
        entries = staging.entries(work.connection, [e.id for e in writable], _ENTRIES_AT_ONCE)
        ends: dict[int, int] = {}
        for device_id in devices:
            ends |= self._choose_staged(self._cuts[device_id], entries, size)
        return ends

    def note_written(self, segments: Iterable[Segment]) -> None:
        for each in segments:
            lineage = self._moved[each.lineage.id] = each.lineage
            if each.epoch_rank == lineage.epoch_rank:
                lineage.mirrored_seq = max(lineage.mirrored_seq, each.batch.last_commit_seq)
            if each.needs:
                self._written[lineage.device_id].append((lineage.source_table, each.needs))

    def finish(self, failed: Iterable[Lineage]) -> None:
        """Record splits and proofs. Raises `Torn` if a write that `failed` must undo the others."""
        for lineage in failed:
            cuts, written = self._cuts.get(lineage.device_id), self._written[lineage.device_id]
            if cuts and cuts.is_torn(written, [lineage.source_table]):
                raise Torn(lineage.device_id)
        for device_id, cuts in self._cuts.items():
            cuts.note_splits(self._written[device_id])
        for lineage in self._moved.values():
            note_mirrored(lineage)

    def excuse_for_job(self, lineage: Lineage) -> None:
        """Let the others go on without a lineage whose write has begun a job."""
        if cuts := self._cuts.get(lineage.device_id):
            cuts.obstacles[lineage.source_table] = "job"

    def _by_device(self, device_ids: set[int]) -> dict[int, dict[str, Lineage]]:
        found: dict[int, dict[str, Lineage]] = {each: {} for each in device_ids}
        for lineage in (each for each in self._lineages if each.device_id in found):
            found[lineage.device_id][lineage.source_table] = lineage
        return found

    def _is_obstacle(self, job: Job) -> bool:
        """Other tables wait a while for a change of type that nobody asked for. Most are brief."""
        is_unasked = job.kind == "amendment" and job.created_by == jobs.OWN_ACTOR
        return not is_unasked or is_overdue(job.created_at, self._work.out.now)

    def _may_try(self, lineage: Lineage) -> bool:
        has_failed = lineage.mirror_wait_reason or lineage.materialization_last_error
        is_early = has_failed and lineage.replay_at and lineage.replay_at > self._work.out.now
        return bool(lineage.staged_batches and not (lineage.mirror_stopped or is_early))

    def _choose_staged(
        self, cuts: Cuts, entries: Mapping[int, list[Entry]], size: int
    ) -> dict[int, int]:
        tables = {name: each for name, each in cuts.lineages.items() if each.id in entries}
        cuts.queues = {name: entries[each.id] for name, each in tables.items()}
        counts, waits = cuts.choose(size)
        awaited = {name for names in waits.values() for name in names if name in tables}
        if any(len(cuts.queues[name]) < tables[name].staged_batches for name in awaited):
            every = staging.entries(self._work.connection, [e.id for e in tables.values()], None)
            cuts.queues = {name: every[each.id] for name, each in tables.items()}
            counts, waits = cuts.choose(size)
        for name in waits.keys() - counts.keys():
            tables[name].awaited_tables = waits[name]
            tables[name].replay_at = retry_at(cuts.queues[name][0], cuts.now)
        return {tables[name].id: cuts.queues[name][count - 1].id for name, count in counts.items()}

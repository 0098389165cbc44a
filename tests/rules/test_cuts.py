"""A state machine for cuts: any order of arrival, holds, groups and caps, on the real rules."""

import itertools
from datetime import UTC, datetime

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tidegate.completeness.rules import note_mirrored
from tidegate.holds.rules import holds
from tidegate.ingest.cuts.rules import Cuts, Entry
from tidegate.lineages.rules.changes import Need
from tidegate.lineages.rules.state import Decisions, Hold, Lineage
from tidegate.sources.rules import Policy

TABLES = "abcd"
NOW = datetime(2026, 1, 1, tzinfo=UTC)
tables = st.sampled_from(TABLES)


class WholeTransactions(RuleBasedStateMachine):
    """Each batch has one change, so a table's `commit_seq` counts its batches."""

    @initialize(
        cap=st.integers(1, 8),
        source_cap=st.sampled_from([5, 1000]),
        groups=st.lists(st.lists(tables, min_size=2, max_size=3, unique=True), max_size=2),
    )
    def start(self, cap, source_cap, groups):
        self.policy = Policy(
            max_pending_rows_per_lineage=cap,
            max_pending_bytes_per_source=source_cap,
            together=groups,
        )
        own = {"source_id": 1, "device_id": 1, "source": "s", "device": "d", "journal_epoch": "e"}
        self.lineages = {t: Lineage(id=0, source_table=t, epoch_rank=1, **own) for t in TABLES}
        self.unsent, self.staged = {t: [] for t in TABLES}, {t: [] for t in TABLES}
        self.queued, self.transactions = dict.fromkeys(TABLES, 0), []
        self.ids, self.out = itertools.count(), Decisions(NOW)

    @rule(batches=st.dictionaries(tables, st.integers(1, 5), min_size=1))
    def commit(self, batches):
        spans = {t: (self.queued[t], self.queued[t] + count) for t, count in batches.items()}
        self.transactions.append(spans)
        for table, (after, end) in spans.items():
            self.queued[table] = end
            needs = [Need(name, "e", last) for name, (_, last) in spans.items()]
            self.unsent[table] += [(seq, needs) for seq in range(after + 1, end + 1)]

    @rule(table=tables, count=st.integers(1, 4))
    def send(self, table, count):
        lineage = self.lineages[table]
        while count and self.unsent[table] and not lineage.device_paused:
            (lineage.server_watermark, needs), count = self.unsent[table].pop(0), count - 1
            self.staged[table].append(
                Entry(next(self.ids), 1, lineage.server_watermark, 1, NOW, needs)
            )
            holds.stage(lineage, 1, 1, self.policy, self.source_bytes(), self.out)

    @rule(table=tables, hold=st.sampled_from([Hold.OPERATOR, Hold.MATERIALIZATION]))
    def toggle(self, table, hold):
        if hold in (lineage := self.lineages[table]).holds:
            holds.release_hold(lineage, hold, self.out)
        else:
            holds.set_hold(lineage, hold, "testing", self.out)

    @rule(size=st.integers(0, 10))
    def replay(self, size):
        queues = {t: q for t, q in self.staged.items() if not self.lineages[t].mirror_stopped}
        cuts, written = Cuts(self.lineages, queues, self.policy, NOW), []
        for table, count in cuts.choose(size).counts.items():
            taken, self.staged[table] = queues[table][:count], queues[table][count:]
            self.lineages[table].mirrored_seq = taken[-1].last_seq
            holds.unstage(self.lineages[table], count, count, count, self.out)
            written += [(table, each.needs) for each in taken]
        cuts.note_splits(written)
        for lineage in self.lineages.values():
            note_mirrored(lineage)
            holds.reconsider(lineage, self.policy, self.source_bytes(), (), self.out)

    @invariant()
    def a_transaction_is_whole_or_its_split_is_shown(self):
        for spans in self.transactions:
            begun = {t for t, (after, _) in spans.items() if self.lineages[t].mirrored_seq > after}
            for table, (_, end) in spans.items() if begun else ():
                assert self.lineages[table].mirrored_seq >= end or self.lineages[table].split

    @invariant()
    def only_a_transaction_beyond_the_caps_splits_a_group(self):
        was_full = any(getattr(event, "hold", "") == "volume" for event in self.out.events)
        for spans in () if was_full else self.transactions:
            for table in (
                t for t, span in spans.items() if self.lineages[t].mirrored_seq > span[0]
            ):
                for mate in self.policy.group_of(table) & spans.keys():
                    assert self.lineages[mate].mirrored_seq >= spans[mate][1]

    def source_bytes(self):
        return sum(map(len, self.staged.values()))

    def teardown(self):
        """Once the operator has released every hold, nothing stays paused, staged or split."""
        if not hasattr(self, "lineages"):
            return
        for lineage, hold in itertools.product(
            self.lineages.values(), (Hold.OPERATOR, Hold.MATERIALIZATION)
        ):
            holds.release_hold(lineage, hold, self.out)
        for _ in range(2 * sum(self.queued.values()) + 2):
            for table in TABLES:
                self.send(table, 1)
            self.replay(100)
        left = {t: (e.mirrored_seq, e.holds, e.split) for t, e in self.lineages.items()}
        assert left == {table: (queued, {}, None) for table, queued in self.queued.items()}


TestWholeTransactions = WholeTransactions.TestCase
TestWholeTransactions.settings = settings(max_examples=150, stateful_step_count=30)

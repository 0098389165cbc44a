"""`make chaos`: the fault run, as docs/explanation/faults.md describes it."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from statistics import median

from tests.chaos import checker
from tests.chaos.bank import Bank
from tests.chaos.changes import LOGGED, Changes
from tests.chaos.clones import Clones
from tests.chaos.cluster import ClusterRig, run_cluster
from tests.chaos.exits import DISK_FULL
from tests.chaos.faults import KINDS, harmless_round
from tests.chaos.fleet import Fleet
from tests.chaos.jobs import Jobs
from tests.chaos.newcomers import Newcomers
from tests.chaos.planted.sitecustomize import PLANTS
from tests.chaos.postgres import own_disk
from tests.chaos.prices import Prices
from tests.chaos.replacements import Replacements
from tests.chaos.revocations import Revocations
from tests.chaos.rig import Rig
from tests.chaos.rotations import Rotations
from tests.chaos.run import FAILOVERS, run
from tests.chaos.settings import Settings
from tidegate.local import StackError

FAILOVER_LIMIT_SECONDS = 15
# What Postgres logs when a fault has met a write.
REFUSALS = {
    "read-only": "in a read-only transaction",
    "refusing table": 'violates check constraint "refusing"',
    "full disk": DISK_FULL,
}

say = partial(print, flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    add = parser.add_argument
    add("--seeds", type=int, nargs="+", default=[1, 2, 3], metavar="N", help="(1 2 3)")
    add("--faults", type=int, default=160, metavar="N", help="for each seed (160)")
    add("--kinds", nargs="+", choices=KINDS, default=list(KINDS), help="of fault (all)")
    add("--plant", choices=PLANTS, help="give the roles this bug, which should fail the run")
    add("--no-failovers", action="store_true", help="leave out the timed failovers")
    add("--cluster", action="store_true", help="instead, lose nodes of three-node clusters")
    options = parser.parse_args()
    if options.faults < 0:
        parser.error("--faults cannot be negative")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the disk is unmounted.
    folder, began = Path(tempfile.mkdtemp(prefix="tidegate-chaos-")), time.monotonic()
    say(f"Starting a stack in {folder}")
    try:
        if options.cluster:
            results, exits = _run_on_clusters(ClusterRig(folder), options.seeds[0])
        else:
            results, exits = _run_seeds(Rig(folder), options)
    except StackError as error:
        sys.exit(f"FAILED: {error}\nThe logs and data are in {folder}")
    _summarize(results, exits, time.monotonic() - began)
    findings = [finding for result in results for finding in result.findings] + [
        f"{name}: failover took {seconds:.1f} s"
        for result in results
        for name, seconds in result.failovers.items()
        if seconds >= FAILOVER_LIMIT_SECONDS
    ]
    if findings:
        sys.exit("\n  ".join(["FAILED:", *findings[:40]]) + f"\nThe logs and data are in {folder}")
    shutil.rmtree(folder)
    say("PASSED")


def _run_seeds(rig, options):
    results = []
    if options.plant:
        rig.plant_file.write_text(options.plant)
    kinds = set(options.kinds)
    with own_disk(rig) if "full-disk" in kinds else nullcontext() as refusal, rig:
        if refusal:
            say(f"Leaving out full-disk, since Postgres cannot have a disk of its own: {refusal}")
            if not (kinds := kinds - {"full-disk"}):
                raise StackError("no kind of fault is left")
        for seed in options.seeds:
            say(f"--- seed {seed}")
            with (
                Fleet(rig, seed) as fleet,
                Clones(rig) as clones,
                Jobs(rig, seed) as jobs,
                Replacements(rig, seed) as swaps,
                Changes(rig, seed) as changes,
                Bank(rig, seed) as bank,
                Prices(rig, seed) as prices,
                Settings(rig, seed) as settings,
                Newcomers(rig) as newcomers,
                Revocations(rig, seed) as revocations,
                Rotations(rig, seed) as rotations,
            ):
                failovers = [] if options.no_failovers else FAILOVERS
                first = harmless_round(kinds)
                results.append(run(fleet, seed, options.faults, failovers, _stamped, kinds, first))
                checks = (
                    revocations,
                    rotations,
                    changes,
                    clones,
                    jobs,
                    swaps,
                    bank,
                    prices,
                    settings,
                )
                if results[-1].is_at_rest:
                    results[-1].findings += [found for each in checks for found in each.check()]
                    results[-1].findings += newcomers.check(fleet.setback)
                say(f"samples of the bank: {bank.samples}, with {len(bank.proofs)} proofs")
                say(f"    out of balance, with a split shown: {_counts(bank.splits)}")
                say(f"samples of prices: {prices.samples}, of {len(prices.states_seen)} releases")
                say(f"changes of agents' settings: {settings.changes}")
                say(f"units that enrolled: {len(newcomers.keys)}")
                say(f"changes of the every_change table: {len(changes.twin.changes(LOGGED))}")
                say(f"revoked and erased: {len(revocations.promises)}")
                say(f"    and answered with a warning that Kafka lacks it: {revocations.warnings}")
                lost = revocations.made_in(fleet.setback.spans)
                say(f"    of which a failover or a restore took back: {_counts(lost)}")
                say(f"rotations: {rotations.count}, through {rotations.power_cuts} power cuts")
                say(f"jobs that were killed half done: {_counts(jobs.killed)}")
                say(f"databases swapped: {_counts(swaps.gateway.swaps)}")
                if not results[-1].findings:
                    fleet.purge()
            # Only now, since an agent's exits are known once it has been stopped.
            exits, unexplained = rig.match_exits()
            results[-1].findings[:0] = unexplained + checker.integrity(rig)
            if results[-1].findings:
                break
        log = rig.log("postgres")
        refused = {cause: log.count(words) for cause, words in REFUSALS.items()}
        say(f"--- writes that Postgres refused: {_counts(+Counter(refused))}")
        return results, exits


def _run_on_clusters(rig, seed):
    with rig:
        with Fleet(rig, seed) as fleet:
            result = run_cluster(fleet, _stamped)
        exits, unexplained = rig.match_exits()
        result.findings[:0] = unexplained + checker.integrity(rig)
        return [result], exits


def _stamped(line):
    say(time.strftime("%H:%M:%S", time.gmtime()), line)


def _summarize(results, exits, seconds):
    faults = sum((result.faults for result in results), Counter())
    changes = sum((result.changes for result in results), Counter())
    say(f"--- {faults.total()} faults in {seconds:.0f} s, at a load of {os.getloadavg()[1]:.1f}")
    say(f"faults: {_counts(faults)}")
    say(f"holds and resumes: {_counts(changes)}")
    setbacks = [result.setback for result in results]
    say(
        f"taken back by failovers and restores: {sum(each.records for each in setbacks)} records, "
        f"{sum(each.watermarks.total() for each in setbacks)} watermarks of agents, and "
        f"{sum(each.actions for each in setbacks)} actions of the operator"
    )
    say(f"exits that a fault explains: {_counts(exits)}")
    say(f"flowing again: {_spread([each for result in results for each in result.recoveries])}")
    if longest := max(result.longest_wait for result in results):
        say(f"longest wait of a bystander: {longest:.1f} s")
    for name in results[0].failovers:
        times = [result.failovers[name] for result in results if name in result.failovers]
        say(f"failover, {name}: {_spread(times)}")


def _counts(counter):
    return ", ".join(f"{name} {count}" for name, count in counter.most_common()) or "none"


def _spread(times):
    return f"median {median(times):.1f} s, longest {max(times):.1f} s" if times else "not measured"


main()

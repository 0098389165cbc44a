"""Completeness, jobs and publications."""

import re

import pytest

from tests.pipeline.conftest import db
from tests.progress import complete_through, publish, stuck_job

__all__ = ["db"]

pytestmark = pytest.mark.anyio


async def test_a_source_is_as_complete_as_its_last_device(source, db, tui):
    await tui.see("running none seen")
    complete_through(source, db, {"early": "3 days", "late": "2 hours", "new": None})
    await tui.see("running 1 not proved")
    await tui.press("c")
    order = re.compile(r"new not proved.*\nearly 3 d.*\nlate 2 h")
    await tui.see("1 device cannot prove it", "furthest behind, 3 of 3", order)
    source.call("DELETE", f"/sources/{source.name}/devices/new")
    await tui.see(re.compile(r"Complete through .*Z, 3 d"), without=["not proved"])
    await tui.press("home", "enter")
    await tui.see(f"{source.name}/early", "Complete through 3 d")


async def test_a_stuck_job_is_shown_with_its_error(source, device, db, tui):
    with stuck_job(source, device, db):
        await tui.see("1 job stuck")
        await tui.press("6")
        await tui.see("removal", "stuck")
        await tui.press("enter")
        await tui.see("not today")
        await tui.press("escape")
    await tui.see("done", without=["stuck"])
    await tui.press("s")
    await tui.see("Running jobs none")


async def test_a_rollout_is_followed(source, device, db, tui):
    with publish(source, db) as path:
        await tui.see("1 source", f"{source.name} running")
        await tui.press("p")
        await tui.see("prices rolling out 1 1 pending")
        await tui.press("enter")
        await tui.see("Release 1", "device-1 pending 1")
        await tui.press("s")
        await tui.see("Devices (failed) none")
        db.execute("ALTER TABLE prices DROP sku")
        source.call("GET", f"{path}/progress")  # Has the publisher read it now.
        await tui.see("cannot be read")
        await tui.press("1")
        await tui.see("prices has stopped")

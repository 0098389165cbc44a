"""The reader of the bank finds a split transaction, and a `complete_through` that runs ahead."""

from tests.chaos.bank import Bank
from tests.chaos.rig import WORKERS
from tidegate.local.waiting import wait_until


def test_it_finds_both_planted_bugs(rig):
    rig.wait_ready()
    with Bank(rig, seed=1) as bank:
        wait_until(lambda: bank.samples > 20, "the reader reads nothing")
        assert bank.findings() == []
        rig.plant_file.write_text("torn-cuts early-proofs")
        try:
            with rig.without(*WORKERS):
                pass
            rig.wait_ready()
        finally:
            rig.plant_file.unlink()
        try:
            for words in ("out of balance", "is called complete"):
                wait_until(lambda words=words: words in str(bank.findings()), f"none is {words}")
        finally:
            with rig.without(*WORKERS):
                pass
    rig.wait_ready()

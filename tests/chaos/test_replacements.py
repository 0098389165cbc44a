from tests.chaos.replacements import Replacements
from tidegate.local.waiting import wait_until


def test_replacements_lose_nothing_in_silence_and_the_check_finds_damage(rig):
    rig.wait_ready()
    with Replacements(rig, seed=0) as replacements:
        wait_until(replacements.gateway.swaps.total, "the database is never swapped")
        assert replacements.check() == []

        replacements.patience, source = 0.1, replacements.source.name
        damage = {
            f"UPDATE tidegate.edge_table_lineages SET gaps = '[]' WHERE source_id = "
            f"(SELECT id FROM tidegate.sources WHERE name = '{source}')": "no gap says so",
            f"DELETE FROM {source}.plain__history": "mirror of plain were destroyed",
            f"DELETE FROM {source}.kept WHERE label = 1": "mirror of kept were destroyed",
        }
        for statement, complaint in damage.items():
            rig.query(statement)
            (finding,) = replacements.findings()
            assert complaint in finding

from hypothesis import given
from hypothesis import strategies as st

from tidegate.sources.policy_text import format_value, parse_fields
from tidegate.sources.rules import Policy, TablePolicy
from tidegate.ui.web.pages.sources import policy_fields


def names(table):
    groups = policy_fields(Policy(), table).values()
    return {field.name.partition(".")[0] for fields in groups for field in fields}


def test_the_form_has_every_field_of_a_policy():
    assert names(None) == Policy.model_fields.keys() - {"agent", "tables"}
    assert names("t") == TablePolicy.model_fields.keys()


@given(
    st.fixed_dictionaries(
        {
            "in_flight_bytes": st.builds(
                lambda count, unit: count * unit,
                st.integers(1, 10**6),
                st.sampled_from([1, 1000, 1024, 10**6, 2**30]),
            ),
            "max_pending_rows_per_lineage": st.integers(1, 2**63),
            "messages_per_second": st.floats(0.001, 1e9),
            "row_events": st.booleans(),
            "auto_approve_tables": st.lists(st.from_regex(r"[a-z*_]+", fullmatch=True), min_size=2),
        }
    )
)
def test_what_the_form_shows_reads_back_exactly(values):
    assert parse_fields({name: format_value(name, v) for name, v in values.items()}) == values

"""One configuration file for several deployments."""

import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidegate.configuration.environments import refresh, resolve
from tidegate.errors import Invalid

FILE = """
format_version = 1
[sources.shop]
policy = { history = "all", in_flight_bytes = 9000, together = [["a", "b"]] }
mappings = [{ source_table = "a", schema_hash = "1" }]
publications.p.tables = [{ from = "shop.p", key = ["k"] }, { from = "shops.q", key = ["k"] }]
[environments.production]
[environments.staging.sources]
shop = { name = "trial", policy = { in_flight_bytes = 500, together = [], row_events = true } }
lab = { enabled = false }
"""


def test_an_environment_gets_the_shared_sources_with_its_own_differences():
    file = tomllib.loads(FILE)
    assert resolve(file, "production") == {"format_version": 1, "sources": file["sources"]}
    sources = resolve(file, "staging")["sources"]
    assert (list(sources), sources["lab"]) == (["trial", "lab"], {"enabled": False})
    policy = {"history": "all", "in_flight_bytes": 500, "together": [], "row_events": True}
    assert sources["trial"].keys() == {"policy", "mappings", "publications"}
    assert sources["trial"]["policy"] == policy
    tables = sources["trial"]["publications"]["p"]["tables"]
    assert [each["from"] for each in tables] == ["trial.p", "shops.q"]


def test_an_export_brings_news_and_leaves_the_differences_where_they_are():
    file, new = tomllib.loads(FILE), {"source_table": "a", "schema_hash": "2"}
    deployed = resolve(tomllib.loads(FILE), "staging")
    deployed["sources"]["trial"] |= {"mappings": [new]}
    deployed["sources"]["trial"]["policy"]["history"] = "displaced"
    deployed["sources"]["lab"] = {"mappings": [new]}

    expected = tomllib.loads(FILE.replace('"all"', '"displaced"'))
    expected["sources"]["shop"]["mappings"].append(new)
    expected["environments"]["staging"]["sources"]["lab"] = {"mappings": [new]}
    assert refresh(file, "staging", deployed) == expected


numbers = st.dictionaries(st.sampled_from("ab"), st.integers(0, 2), min_size=1)
policies = st.fixed_dictionaries(
    {},
    optional={
        "x": st.integers(0, 2),
        "tables": st.dictionaries(st.sampled_from("tu"), numbers, min_size=1),
    },
)


@given(policies, policies, st.sampled_from("st"))
def test_exporting_what_was_applied_changes_no_environment(shared, own, name):
    file = {
        "sources": {"s": {"policy": shared}},
        "environments": {"a": {"sources": {"s": {"name": name, "policy": own}}}, "b": {}},
    }
    assert refresh(file, "a", resolve(file, "a")) == file


@pytest.mark.parametrize(
    ("old", "new", "environment", "message"),
    [
        ("", "", None, "production, staging, so name one with --environment"),
        ("", "", "Staging", "production, staging, and not 'Staging'"),
        ("staging.sources]", "staging.source]", "staging", "environments.staging.source is unkn"),
        ('"trial"', "7", "staging", "environments.staging.sources.shop.name must be text"),
        ('"trial"', '"lab"', "staging", "two sources with the name 'lab'"),
        ("{ enabled = false }", "0", "staging", "environments.staging.sources.lab must be a table"),
    ],
)
def test_a_mistake_is_named(old, new, environment, message):
    with pytest.raises(Invalid, match=message):
        resolve(tomllib.loads(FILE.replace(old, new)), environment)


def test_an_export_keeps_a_publication_that_only_another_deployment_has_yet():
    file, deployed = tomllib.loads(FILE), resolve(tomllib.loads(FILE), "staging")
    del deployed["sources"]["trial"]["publications"]
    assert refresh(file, "staging", deployed) == file

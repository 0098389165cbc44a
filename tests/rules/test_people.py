"""From a provider's claims to a name and grants."""

from hypothesis import given
from hypothesis import strategies as st

from tidegate.access.models import Grant
from tidegate.access.rules import allows, grants_of, person_of

SCOPES = ["monitor", "read", "operate", "manage"]
grants = st.builds(Grant, st.sampled_from(SCOPES), st.sampled_from([None, "a", "b", "gone"]))
groups = st.sampled_from("xyz")


@given(st.lists(groups), st.dictionaries(groups, st.lists(grants, max_size=4)))
def test_a_person_gets_just_what_their_groups_give(own, rights):
    def rights_of(listed):
        return {
            (scope, source)
            for each in listed
            for scope in SCOPES
            for source in (None, "a", "b")
            if allows(each.scope, scope) and each.source in (None, source)
        }

    found = grants_of(own, rights, ["a", "b"])
    assert rights_of(found) == rights_of(g for group in own for g in rights.get(group, []))
    for each in found:
        assert rights_of(other for other in found if other != each) < rights_of(found)


def test_claims_of_any_shape_give_a_name_and_groups():
    claims = {"sub": "7", "name": "A\nB", "email": "a@b", "realm": {"roles": ["x", 1]}, "g": "y"}
    assert person_of(claims, "realm.roles") == ("A\\nB <a@b>", "7", ["x"])
    assert person_of(claims | {"email_verified": False}, "g") == ("A\\nB <7>", "7", ["y"])
    assert person_of({"sub": "7", "https://a.b/g": ["z"]}, "https://a.b/g") == ("<7>", "7", ["z"])
    assert person_of(claims, "g.h").groups == []

"""What is left of a person's access once their groups change, or an operator ends it."""

import pytest
from fastapi import HTTPException

from tests.pipeline.postgres_cloud import new_source
from tidegate.access import console_sessions, people, store
from tidegate.access.models import Grant
from tidegate.access.routes import revoke_token
from tidegate.access.rules import Person
from tidegate.api.auth import Caller
from tidegate.db.connections import connect
from tidegate.errors import Denied

RIGHTS = {
    "admins": [Grant("manage", None)],
    "staff": [Grant("monitor", None)],
    "shop": [Grant("manage", "shop")],
}


@pytest.fixture
def db(dsn):
    with connect(dsn, "test") as db, db.transaction(force_rollback=True):
        yield db


def sign_in(db, subject, *groups):
    """Everybody has one name. Returns a function that gives the session's token while it lasts."""
    secret = people.sign_in(db, Person("Ada <ada>", subject, list(groups)), RIGHTS)
    return lambda: console_sessions.token_of(db, secret)


def test_a_sign_in_ends_the_sessions_that_have_the_rights_of_a_lost_group(db):
    other, laptop, phone = (sign_in(db, subject, "admins") for subject in "baa")
    assert laptop() and phone()
    later = sign_in(db, "a", "staff")
    assert (laptop(), phone(), later().scope) == (None, None, "monitor")
    with pytest.raises(Denied, match="no group"):
        sign_in(db, "a")
    assert (later(), other().scope) == (None, "manage")


def test_revoking_one_sign_in_revokes_all_of_the_person_and_what_they_made(db):
    other, monday = sign_in(db, "b", "admins"), sign_in(db, "a", "admins")()
    made = store.create_token(db, "mine", parent=monday)
    people.sign_out(db, monday)
    laptop, phone = sign_in(db, "a", "admins"), sign_in(db, "a", "admins")
    assert store.descendants(db, laptop()) == [f"Token {monday.id + 1}: mine"]
    revoke_token(laptop().id, Caller(other()), db)
    assert (laptop(), phone(), store.authenticate(db, made)) == (None, None, None)
    assert other()


def test_the_manager_of_one_source_cannot_revoke_a_person(db):
    new_source(db)
    session = sign_in(db, "a", "shop")
    tenant = store.authenticate(db, store.create_token(db, "tenant", source=session().source))
    with pytest.raises(HTTPException, match="for the source shop only"):
        revoke_token(session().id, Caller(tenant), db)
    assert session()

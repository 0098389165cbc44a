"""What was revoked or erased before the record existed joins it, and holds in an older dump."""

import secrets
from contextlib import ExitStack
from operator import attrgetter

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from tidegate.access import store as tokens
from tidegate.db import migrate
from tidegate.db.connections import connect
from tidegate.erasure import erased_columns
from tidegate.revocations import store as record
from tidegate.revocations.keeper import recover

AT_THE_DUMP = """
    INSERT INTO tidegate.sources (name, client_id, created_at)
    SELECT name, 'tidegate-' || md5(name), '2026-01-01' FROM unnest('{shop, old}'::text[]) AS name;
    INSERT INTO tidegate.devices (source_id, name, username, password_hash)
    SELECT 1, name, 'tg.shop.' || name || '.' || md5(name), 'first'
    FROM unnest('{kept, revoked, rotated, purged}'::text[]) AS name;
    INSERT INTO tidegate.api_tokens (name, secret_hash, scope)
    SELECT name, sha256(name::bytea), 'manage' FROM unnest('{a#2, child, leaked}'::text[]) AS name;
    INSERT INTO tidegate.enrolment_tokens (source_id, name, secret_hash, imported_only, max_uses,
                                           expires_at) VALUES (1, 'image', '', false, 1, now());
    INSERT INTO tidegate.audit_log (at, actor, action, source, subject, detail) VALUES
        ('2026-01-02', 'a#2#1', 'token.create', NULL, 'child', '{"id": 2}'),
        ('2026-01-02', 'child#2', 'enrolment_token.create', 'shop', 'image', '{"id": 1}'),
        ('2026-01-02', 'a#2#1', 'device.purge', 'shop', 'kept', '{}')"""
SINCE_THE_DUMP = """
    UPDATE tidegate.api_tokens SET revoked_at = now() WHERE name = 'leaked';
    UPDATE tidegate.devices SET revoked_at = now() WHERE name = 'revoked';
    UPDATE tidegate.devices SET password_hash = 'second' WHERE name = 'rotated';
    DELETE FROM tidegate.devices WHERE name = 'purged';
    UPDATE tidegate.sources SET deleted_at = now() WHERE name = 'old';
    INSERT INTO tidegate.audit_log (actor, action, source, subject, detail) VALUES
        ('ann#9', 'device.rotate', 'shop', 'rotated', '{}'),
        ('ann#9', 'device.purge', 'shop', 'purged', '{}'),
        ('ann#9', 'lineage.delete', 'shop', 'kept/a/b', '{}'),
        ('ann#9', 'column.erase', 'shop', 't.tel',
         '{"source_table": "t", "device_columns": ["phone", "tel"]}')"""


@pytest.fixture
def upgraded(servers, monkeypatch):
    """Gives a function that runs statements on a new database of version 14, and migrates it."""
    if not servers.postgres_admin_dsn:
        pytest.skip("it needs the right to create a database")
    owner = conninfo_to_dict(servers.postgres_dsn)["user"]
    released = {number: text for number, text in migrate._migrations().items() if number <= 14}

    def make(*statements):
        name = f"upgrade_{secrets.token_hex(4)}"
        admin.execute(f"CREATE DATABASE {name} OWNER {owner}")
        made.callback(admin.execute, f"DROP DATABASE {name} WITH (FORCE)")
        db = made.enter_context(connect(make_conninfo(servers.postgres_dsn, dbname=name), "test"))
        with monkeypatch.context() as patch:
            patch.setattr(migrate, "_migrations", lambda: released)
            migrate.migrate(db)
        for each in statements:
            db.execute(each)
        migrate.migrate(db)
        return db

    with psycopg.connect(servers.postgres_admin_dsn, autocommit=True) as admin, ExitStack() as made:
        yield make


def test_what_was_done_before_the_upgrade_holds_in_an_older_dump(upgraded):
    newer, older = upgraded(AT_THE_DUMP, SINCE_THE_DUMP), upgraded(AT_THE_DUMP)
    entries = sorted(record.unpublished(newer), key=attrgetter("position"))

    recover(older, [each for each in entries if each.id not in record.ids(older)])

    devices = "SELECT name, password_hash, revoked_at IS NOT NULL FROM tidegate.devices ORDER BY id"
    assert older.execute(devices).fetchall() == [
        ("kept", "first", False),
        ("revoked", "first", True),
        ("rotated", None, False),
    ]
    live = older.execute("SELECT name FROM tidegate.sources WHERE deleted_at IS NULL").fetchall()
    assert live == [("shop",)]
    assert [bool(tokens.authenticate(older, name)) for name in ("child", "leaked")] == [True, False]
    for db in (newer, older):
        assert [each.name for each in erased_columns.of_table(db, "shop", "t")] == ["phone", "tel"]
    assert [(each.device, each.table) for each in record.fences(older, "shop")] == [
        ("purged", None),
        ("kept", "a/b"),
    ]


def test_tokens_from_before_the_upgrade_know_their_maker(upgraded):
    db = upgraded(AT_THE_DUMP)

    tokens.revoke_token(db, tokens.get_token(db, 1), "ann#9")

    assert [bool(tokens.authenticate(db, name)) for name in ("child", "leaked")] == [False, True]
    assert db.execute("SELECT revoked_at FROM tidegate.enrolment_tokens").fetchone()[0]


def test_only_entries_that_no_restore_needs_expire(upgraded):
    db = upgraded(AT_THE_DUMP)
    for action in ("device.rotate", "device.revoke", "device.label", "device.label"):
        record.add(db, "ann#9", action, "shop", "kept", {})
    actions = {each.id: each.action for each in record.unpublished(db)}
    record.set_in_kafka(db, actions, True)

    assert record.expired(db, hours=1) == []
    expired = sorted(actions[each] for each in record.expired(db, 0))
    assert expired == ["device.label", "device.rotate"]

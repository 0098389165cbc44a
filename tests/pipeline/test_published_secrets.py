"""A publication of all tables carries nothing with which to log in, or to end a session."""

import hashlib
import secrets

import psycopg
import pytest

from tests.fleet.test_enrolment import ask, new_token, speak
from tests.pipeline.helpers import rows, start_syncing
from tests.web.test_signing_out import sign_in
from tidegate.db.migrate import migrate
from tidegate.enrolment.rules import key_hash
from tidegate.fleet import store as devices
from tidegate.sources import store as sources


@pytest.fixture
def published(stack):
    """Gives the bytes that a subscriber of all tables has been sent since the test began."""
    if not stack.endpoints.postgres_admin_dsn:
        pytest.skip("only a superuser can publish all tables")
    name = f"all_{secrets.token_hex(4)}"
    changes = """
        SELECT string_agg(data, '') FROM pg_logical_slot_peek_binary_changes(
            %s, NULL, NULL, 'proto_version', '1', 'publication_names', %s)"""
    with psycopg.connect(stack.endpoints.postgres_admin_dsn, autocommit=True) as admin:
        if admin.execute("SHOW wal_level").fetchone() != ("logical",):
            pytest.skip("it needs wal_level = logical")
        admin.execute(f"CREATE PUBLICATION {name} FOR ALL TABLES")
        admin.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput', true)", [name])
        yield lambda: admin.execute(changes, [name, name]).fetchone()[0].decode("latin-1")
        admin.execute(f"DROP PUBLICATION {name}")


def test_a_subscriber_gets_no_secret(published, source, db):
    device = source.device(chained=True)
    start_syncing(source, device, first=rows(1, 2))
    device.publish(b"{oops")
    device.status()
    path, token, key = f"/sources/{source.name}", new_token(source), secrets.token_hex(64)
    accounts = [
        device.account,
        source.account("added"),
        source.call("POST", f"{path}/devices/added/rotate"),
        *source.call("POST", f"{path}/device-imports", {"devices": [{"name": "i"}]})["devices"],
        ask(source, token, "enrolled", key).json(),
    ]
    speak(source, accounts[-1])
    for action in ("added/revoke", "i/replace"):
        source.call("POST", f"{path}/devices/{action}")
    api_token = source.call("POST", "/tokens", {"name": "x", "source": source.name})["token"]
    with sign_in(source, api_token) as browser:
        hidden = [*browser.cookies.values(), api_token, token["token"], key]
    # HMAC hashes a key of over 64 bytes first, so this digest derives the password as the key does.
    hidden.append(hashlib.sha256(key.encode()).hexdigest())
    hidden.append(sources.get_source(db, source.name).client_id[-24:])
    hidden += [each[field][-24:] for each in accounts for field in ("username", "password")]

    stream = published()

    assert source.name in stream and "device.enrol" in stream and b"{oops".hex() in stream
    assert [each for each in hidden if each in stream or each.encode().hex() in stream] == []


def test_the_upgrade_seals_what_is_stored_and_another_key_is_named(released):
    db, client_id = released, f"tidegate-{secrets.token_hex(16)}"
    username = f"tg.{'s' * 63}.{'d' * 63}.{secrets.token_hex(12)}"
    db.execute("INSERT INTO tidegate.sources (name, client_id) VALUES ('s', %s)", [client_id])
    db.execute(
        "INSERT INTO tidegate.devices (source_id, name, username, enrolment_key_hash)"
        " VALUES (1, 'd', %s, sha256('key'))",
        [username],
    )

    migrate(db)

    stored = str(db.execute("SELECT * FROM tidegate.sources, tidegate.devices").fetchall())
    assert client_id[-24:] not in stored and username[-24:] not in stored
    source = sources.get_source(db, "s")
    device = devices.get_device(db, source, "d")
    assert (source.client_id, device.username) == (client_id, username)
    assert device.enrolment_key_hash == key_hash("key")
    db.execute("SELECT nextval('tidegate.sealing_key_1')")
    with pytest.raises(psycopg.Error, match="sealing_key_1"):
        sources.get_source(db, "s")

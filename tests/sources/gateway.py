"""An application's SQLite file, with Tidegate's own device agent running on it."""

import secrets
import sqlite3
from contextlib import closing
from urllib.parse import urlsplit

from tests.device.broker import AgentProcess
from tidegate.local.waiting import wait_until

TABLES = ("readings", "alarms")


class Gateway:
    def __init__(self, tenant, name, folder):
        self.tenant, self.name = tenant, name
        path, account = folder / f"{name}.db", tenant.account(name)
        self._db = sqlite3.connect(path, isolation_level=None, timeout=60)
        for table in TABLES:
            self._db.execute(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, note TEXT)")
        self.write(1)
        self._agent = AgentProcess(
            path,
            f"mqtt://{urlsplit(tenant.endpoints.mqtt_url).netloc.rpartition('@')[2]}",
            f"--root={account['root_topic']}",
            f"--username={account['username']}",
            password=account["password"],
        )

    def write(self, count=10):
        """Insert this many rows in each table, then change one and delete one."""
        self._db.execute("BEGIN IMMEDIATE")
        for table in TABLES:
            notes = [[secrets.token_hex(100)] for _ in range(count + 1)]
            self._db.executemany(f"INSERT INTO {table} (note) VALUES (?)", notes)
            oldest = f"(SELECT min(id) FROM {table})"
            self._db.execute(f"DELETE FROM {table} WHERE id = {oldest}")
            self._db.execute(f"UPDATE {table} SET note = 'changed' WHERE id = {oldest}")
        self._db.execute("COMMIT")

    def wait_until_mirrored(self):
        def equal(table):
            mirror = self.tenant.mirror(table)
            found = {(row["id"], row["note"]) for row in mirror if row["_device"] == self.name}
            return found == set(self._db.execute(f"SELECT id, note FROM {table}"))

        wait_until(lambda: all(map(equal, TABLES)), lambda: self._agent.log, step=0.2)

    def close(self):
        with closing(self._db):
            self._agent.kill()


def syncing_gateways(tenant, count, folder, exits):
    """They run until `exits` unwinds."""
    gateways = [
        exits.enter_context(closing(Gateway(tenant, f"gateway-{number}", folder)))
        for number in range(count)
    ]
    for table in TABLES:
        tenant.approve(table)
    for gateway in gateways:
        gateway.wait_until_mirrored()
    return gateways


def write_until(gateways, condition, failure):
    def written():
        for gateway in gateways:
            gateway.write()
        return condition()

    wait_until(written, failure, step=0.2)

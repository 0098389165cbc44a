"""An application and the agent's process, as one device of a source on the real stack."""

import sqlite3
from contextlib import closing
from urllib.parse import urlsplit

import msgspec

from tests.device.application import Application, fill
from tests.device.broker import AgentProcess
from tidegate.local.demo.compare import Mirror, compare
from tidegate.mirror.rules.mapping import Mapping


class Gateway:
    def __init__(self, source, folder, db, account=None):
        self.source, self.db, self.account = source, db, account or source.account("device-1")
        self.app, self.agents = Application(folder / "app.db", busy_timeout=30), []

    def start(self, *flags, **options):
        account, url = self.account, urlsplit(self.source.endpoints.mqtt_url)
        login = [f"--root={account['root_topic']}", f"--username={account['username']}"]
        options.setdefault("password", account["password"])
        address = f"mqtt://{url.hostname}:{url.port}"
        self.agents.append(AgentProcess(self.app.path, address, *login, *flags, **options))
        return self.agents[-1]

    def mirror_one_table(self, rows, **choices):
        self.app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, v TEXT); {fill('t', rows)}")
        agent = self.start()
        self.source.approve("t", **choices)
        self.source.lineage("t", status="active", staged_rows=0, server_watermark=rows)
        return agent

    def act(self, action, table="t", **body):
        path = f"/lineages/{self.source.lineage(table)['id']}/{action}"
        return self.source.api.post(path, json=body or None, timeout=120)

    def verify(self, table="t", **body):
        answer = self.act("verify", table, **body)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def is_equal(self, table="t"):
        """By the demo's comparison, which shares no code with verify."""
        review = self.source.items("/schema-reviews", source_table=table, status="approved")[-1]
        mapping = msgspec.convert(review["mapping"], Mapping)
        with closing(sqlite3.connect(self.app.path)) as database:
            database.text_factory = lambda raw: raw.decode(errors="surrogateescape")
            found = compare(database, table, Mirror(self.db, self.source.name, "device-1", mapping))
        return found.missing == found.extra == 0

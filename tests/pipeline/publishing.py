"""Real agents that receive from the cloud's own code on Postgres. No broker is in between."""

from msgspec import convert

from tests.device.application import query
from tests.pipeline.postgres_cloud import PostgresCloud, PostgresRig, new_source
from tidegate.device.settings.selection import Rules
from tidegate.fleet import store as devices
from tidegate.outbox.store import decode_messages
from tidegate.publications import store
from tidegate.publications.publisher import EVERYTHING, find_turns, take_turn
from tidegate.publications.rules import Definition
from tidegate.publications.service import Publishing, progress

PRICES = {"from": "shop.price_list", "to": "prices", "key": ["sku"]}
BY_SITE = PRICES | {"filter": {"column": "site", "label": "site"}}


class _Cloud(PostgresCloud):
    def __init__(self, shop, device):
        super().__init__(shop.db, device)
        self._shop = shop

    def downlinks(self):
        self._shop.deliver()
        return []


class Shop:
    """A source with a price list, and its tills."""

    def __init__(self, db, folder):
        self.db, self.folder, self.source = db, folder, new_source(db)
        self.publishing = Publishing(db, self.source, "test")
        self.tills, self.events = {}, []
        self.run("CREATE TABLE shop.price_list (sku int, site text, name text, cents int)")

    def close(self):
        for till in self.tills.values():
            till.close()

    def run(self, sql):
        """Commit, and give the publisher the turn that a trigger would."""
        self.db.execute(sql.encode())
        self.turn(EVERYTHING)

    def turn(self, *heard):
        for turn in find_turns(self.db, heard or ["source shop"])[0]:
            take_turn(self.db, turn)
        self.deliver()

    def fill(self, rows, name="'item ' || n"):
        self.run(
            f"INSERT INTO shop.price_list SELECT n, 'abc'::text, {name}, n"
            f" FROM generate_series(1, {rows}) AS n"
        )

    def publish(self, *tables, name="prices", **options):
        definition = convert({"tables": list(tables or [PRICES]), **options}, Definition)
        self.publishing.create(name, definition)
        self.deliver()

    def till(self, name="till", schema="", receive=("prices",), site=None, **settings):
        till = self.tills[name] = PostgresRig(self.folder / name, self.db, name)
        till.cloud = _Cloud(self, name)
        till.app.run(schema or "SELECT 1")
        devices.device_ids(self.db, self.source.id, [name])
        self.label(name, site)
        rules = Rules(received=() if "receive_db" in settings else receive)
        till.start(receive_tables=receive, rules=rules, **settings)
        return till

    def label(self, name, site):
        device = devices.get_device(self.db, self.source, name)
        devices.set_labels(self.db, device, {"site": site} if site else {})

    def deliver(self):
        sent = self.db.execute("DELETE FROM tidegate.outbox RETURNING id, parcel").fetchall()
        for entry in (decode_messages(parcel) for _, parcel in sorted(sent)):
            self.events += [each for each in entry.events if hasattr(each, "publication")]
            for each in entry.downlinks:
                if (till := self.tills.get(each.device)) and till.online:
                    till.tell((each.channel, each.payload))

    def settle(self, seconds=2):
        for _ in range(2):
            self.turn()
            for till in self.tills.values():
                till.wait(seconds)
        self.turn()

    def states(self, publication="prices"):
        """By device: its state, and its wanted and applied releases, as analysts see them."""
        found = self.db.execute(
            "SELECT _device, state, wanted_release, applied_release FROM shop._publications"
            " WHERE publication = %s",
            [publication],
        )
        return {name: tuple(rest) for name, *rest in found}

    def error(self, device="till"):
        found = self.db.execute("SELECT error FROM shop._publications WHERE _device = %s", [device])
        return found.fetchone()[0]

    def publication(self, name="prices"):
        return store.get(self.db, self.source.id, name)

    def is_complete(self, name="prices"):
        asked = {"device": None, "release": None, "through": self.publication(name).checked_at}
        return progress(self.db, self.source, name, {}, **asked).is_complete

    def wanted(self, where="true"):
        sql = f"SELECT sku, site, name, cents FROM shop.price_list WHERE {where} ORDER BY sku"
        return self.db.execute(sql.encode()).fetchall()


def rows(till, sql="SELECT sku, site, name, cents FROM prices ORDER BY sku"):
    return [tuple(row.values()) for row in query(till.config.receive_db or till.app.path, sql)]


def downloaded(till):
    """Count the bytes that the till is sent from now on. Returns the list of their sizes."""
    sizes = []
    till.downlink = lambda message: sizes.append(len(message.payload)) or [message]
    return sizes

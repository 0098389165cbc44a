"""Takes back from the broker the accounts whose password hashes a restored Postgres has lost."""

import hashlib

from tidegate.connectors.rabbitmq.definitions import username_prefix
from tidegate.connectors.rabbitmq.management import RabbitMQ
from tidegate.db.connections import Connection
from tidegate.fleet import store as devices
from tidegate.fleet.store import Account
from tidegate.sources.store import all_sources, lock_source


def recover_accounts(broker: RabbitMQ, connection: Connection) -> None:
    """Adopt each account whose hash has the digest that the record gave for its device.

    The device's other accounts have a password that was rotated away, and are deleted. A device
    that is left with none needs a rotation.
    """
    for source in all_sources(connection):
        if not devices.lost_accounts(connection, source):
            continue
        with connection.transaction():
            lock_source(connection, source.name)
            wanted = devices.lost_accounts(connection, source)
            ours = set(broker.usernames(username_prefix(source.name)))
            found, stale = [], []
            for user in broker.listing("users", columns="name,password_hash"):
                username, hashed = user["name"], user["password_hash"] or ""
                if username not in ours or (device := username.split(".")[2]) not in wanted:
                    continue
                if hashlib.sha256(hashed.encode()).hexdigest() == wanted[device]:
                    found.append(Account(source.name, device, username, hashed))
                else:
                    stale.append(username)
            broker.delete_accounts(stale)
            devices.settle_lost_accounts(connection, source, found)

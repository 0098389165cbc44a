"""Ways in which a device's database stops being the one that it was."""

import shutil
import sqlite3
from contextlib import closing

from tests.device.application import query


def back_up(path, backup):
    with closing(sqlite3.connect(path, timeout=30)) as old, closing(sqlite3.connect(backup)) as new:
        old.backup(new)
    return backup


def copy_over(app, backup):
    app.disconnect()
    shutil.copyfile(backup, app.path)


def rename_over(app, backup):
    app.disconnect()
    shutil.move(shutil.copyfile(backup, f"{backup}.moved"), app.path)


def restore_in_place(app, backup):
    """Through SQLite's backup API, while the application keeps the file open."""
    back_up(backup, app.path)


RESTORES = [copy_over, rename_over, restore_in_place]


def start_afresh(app):
    mode = query(app.path, "PRAGMA journal_mode")[0]["journal_mode"]
    app.disconnect()
    app.path.unlink()
    app.run(f"PRAGMA journal_mode = {mode}")


def empty_every_table(app, order="ASC"):
    """As a factory reset does, which knows nothing of the journals."""
    listed = f"SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name {order}"
    for table in query(app.path, listed):
        app.run(f"DELETE FROM {table['name']}")

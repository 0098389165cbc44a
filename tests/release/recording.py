"""What a release's folder holds, and how the API's view of stored data is taken."""

import json
from pathlib import Path

HERE = Path(__file__).parent
FORMAT_VERSION = 1

MANIFEST = "manifest.json"  # The accounts, what was sent, and what the release's API showed.
POSTGRES = "postgres.sql"
KAFKA = "kafka.jsonl"
GATEWAY = "gateway"  # A device's folder: its config, database, state file and password.
TILL = "till"  # The same for an enrolled device, with its credentials file.
CONFIG = "config.toml"  # What `config export` wrote.
AGENT = "agent.pyz"  # The release's device bundle, without the libraries in it.

_OTHER_TIMES = ("since", "device_offline")

RELEASES = sorted(file.parent for file in HERE.glob(f"*/{MANIFEST}"))


def read_manifest(release):
    manifest = json.loads((release / MANIFEST).read_text(encoding="utf-8"))
    assert manifest["format_version"] == FORMAT_VERSION
    return manifest | {"views": _without_times(manifest["views"])}


def view_source(client, source):
    """What the API shows of a source, without the times, which a restore moves."""

    def items(path):
        return list(client.items(path, source=source))

    letters = [client.get(f"/dead-letters/{each['id']}") for each in items("/dead-letters")]
    view = {
        "policy": client.get(f"/sources/{source}/policy"),
        "lineages": items("/lineages"),
        "reviews": items("/schema-reviews"),
        "controls": items("/controls"),
        "dead_letters": letters,
        "event_ids": [event["event_id"] for event in items("/events")],
    }
    return _without_times(view)


def _without_times(value):
    if isinstance(value, list):
        return [_without_times(each) for each in value]
    if isinstance(value, dict):
        kept = [key for key in value if not key.endswith("_at") and key not in _OTHER_TIMES]
        return {key: _without_times(value[key]) for key in kept}
    return value


def narrow(value, like):
    """Cut `value` down to the fields that `like` has, since a later release may add others."""
    if isinstance(value, dict) and isinstance(like, dict):
        return {key: narrow(each, like[key]) for key, each in value.items() if key in like}
    if isinstance(value, list) and isinstance(like, list) and len(value) == len(like):
        return [narrow(each, other) for each, other in zip(value, like, strict=True)]
    return value

"""Keeps what was revoked, deleted or erased so, when Postgres goes back in time.

The *record* has an entry for each audited change, in Postgres and in a compacted Kafka topic.
Whenever Postgres may have lost commits, no role works with it until the two have been compared.

| Module | Holds |
|---|---|
| `rules` | The entries, and which of them apply. No I/O |
| `store` | Postgres's copy, the gate that the roles pass, and the report of a restore |
| `topic` | Kafka's copy |
| `keeper` | The service that fills each copy from the other |
| `reapply` | Makes a lost change again |

To make another action last, name a query for its facts in `store.FACTS`, and a function that
takes those facts in `reapply.STEPS`. Facts never hold a secret or a device's value.
"""

"""The worker's Faust app: its agents and services, which `worker.py` puts together.

    ingress topic -> ingest --+
                     replay --+-> backlog agent -> backlog table
               resume sweep --+         |
                                        +-> resume, which has Postgres confirm it

    outbox -> relay -> event and downlink topics -> downlink -> devices

Ingest, replay, resume and the sweep call `tidegate.ingest` or `tidegate.holds` for each
transaction, which fills the outbox. `checkpointer`, `heartbeat` and `upkeep` run beside them.
None of these holds SQL.
"""

"""The worker's Faust app: a file for each agent or service. `worker.py` puts them together.

    ingress topic -> ingest --+
                     replay --+-> backlog agent -> backlog table
               resume_sweep --+         |
                                        +-> resume, which has Postgres confirm it

    outbox -> relay -> event and downlink topics -> downlink -> devices

Ingest, replay, resume and the sweep call `tidegate.ingest` or `tidegate.holds` for each
transaction, which fills the outbox. `checkpointer`, `heartbeat` and `retention` run beside them.
None of these holds SQL.
"""

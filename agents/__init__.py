"""The worker's Faust app: a file for each agent or service. `worker.py` puts them together.

    ingress topic -> ingest --+
                     replay --+-> backlog agent -> backlog table, and resumes
               resume_sweep --+
           outbox -> relay -> event and downlink topics -> downlink -> devices

`checkpointer`, `heartbeat` and `retention` run beside them. All of these move records, and call
`pipeline` for each transaction. They hold no SQL, and may import `pipeline`, `connectors` and what
is below those.
"""

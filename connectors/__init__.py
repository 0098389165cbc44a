"""The `connector` role, which forwards each source's messages from the broker to Kafka.

`forwarder.py` moves one source's messages within the limits of `flow_control.py`. It may import
`store` and what lies below it, but not `pipeline` or `mirror`: of a payload it reads only the size
that compact batches declare.
"""

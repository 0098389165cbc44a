"""The `connector` role, which forwards each source's messages from the broker to Kafka.

`forwarder.py` moves one source's messages within the limits of `flow_control.py`. Of a payload it
reads only the size that compact batches declare.
"""

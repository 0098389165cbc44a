"""Every Kafka and MQTT topic: names, keys, settings and creation, and the outbox's producer.

`kafka` and `mqtt` list the topics, and `clients` and `oauth` say how to reach Kafka.
It may import `schemas`, `settings` and `errors`.
"""

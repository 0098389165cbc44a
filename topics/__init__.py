"""Every Kafka and MQTT topic: names, keys, settings and creation."""

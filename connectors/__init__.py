"""MQTT into Kafka, MQTT out to devices, and the broker's administration."""

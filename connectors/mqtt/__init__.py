"""MQTT with any broker: a source's session, receiving from it, and publishing to devices.

It imports neither `rabbitmq` nor the connector role.
"""

"""Constants of the MQTT messages, on which the agent and the cloud must agree."""

# The MQTT 5 user property in which each message from the cloud names its SOURCE/DEVICE.
RECIPIENT = "tg-to"
# An upper bound on the bytes of an MQTT packet other than its payload.
PACKET_OVERHEAD = 512
# The `capture_error` that marks a dropped table, which is no fault.
DROPPED = "the table was dropped or renamed on the device"

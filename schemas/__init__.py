"""The messages that devices send and receive, the Avro events, and their codecs.

`uplink`, `downlink` and `events` define them, and `decode` checks a device's payload. It imports no
other part of Tidegate.
"""

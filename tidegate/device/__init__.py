"""The device agent. It needs only the standard library and paho."""

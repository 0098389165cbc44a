"""A running pipeline and a scriptable device, for your own tests."""

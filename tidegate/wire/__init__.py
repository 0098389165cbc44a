"""What the device agent and the cloud must compute alike: values, keys, digests, times and framing.

It goes into the agent's bundle, so it uses only the standard library and runs on Python 3.9.
"""

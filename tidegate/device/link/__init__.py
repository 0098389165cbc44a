"""Sends the queued changes to the cloud, and handles what the cloud sends back.

Out: scheduler.py cuts batches, codec.py encodes them, and connection.py publishes them.
In: downlink.py applies controls and receipts, and verify.py answers verify requests.
"""

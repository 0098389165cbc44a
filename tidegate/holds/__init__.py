"""Backpressure: holds, the controls and receipts that devices get, and resuming."""

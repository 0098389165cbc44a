"""The transactions that mirror or stage a device's rows. Start at `transaction.py`."""

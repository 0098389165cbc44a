"""The rules of holds, the breaker, identity and receipts. No I/O and no clock."""

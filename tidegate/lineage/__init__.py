"""The rules of backpressure: holds, the breaker, sequencing, receipts and policy.

Nothing here does I/O or reads a clock. It may import only `schemas` and `errors`.
"""

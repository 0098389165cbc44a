"""The causes that `why` can name. Start at `diagnose.py`. No I/O and no clock."""

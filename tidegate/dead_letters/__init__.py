"""Dead letters: refused messages, which an operator can read, retry or delete."""

"""How schemas compare, and which mapping is proposed. No I/O and no clock."""

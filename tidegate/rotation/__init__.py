"""Rotation: an enrolled unit changes its own password, and nobody visits it."""

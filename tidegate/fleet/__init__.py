"""Devices: their accounts, labels, health and presence."""

"""Tidegate's own changes to mirrored rows, made so that every consumer can follow them."""

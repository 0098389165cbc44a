"""Receives publications: each release is fetched into a copy, and then written whole."""

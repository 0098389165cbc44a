"""Figures: each source's history, the overview of all sources, and gauges for Prometheus."""

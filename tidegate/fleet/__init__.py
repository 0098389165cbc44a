"""The rules of a fleet of devices: labels, enrolment, and going offline and coming back.

Nothing here does I/O or reads a clock. It may import `lineage` and what lies below it.
"""

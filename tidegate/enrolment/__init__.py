"""Enrolment: a unit trades a shared token for one device's account."""

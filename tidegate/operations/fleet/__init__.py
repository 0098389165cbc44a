"""Work on many devices at once: their health, their import, and their enrolment."""

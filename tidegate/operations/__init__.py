"""What an operator does: provisioning, reviews, lineage actions, removal, verify and diagnosis.

The API calls these. It may import `pipeline`, `connectors` and what lies below those.
"""

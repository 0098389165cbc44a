"""A deployment's sources, policies and approved mappings as one whole: export, plan and apply."""

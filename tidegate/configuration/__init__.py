"""A deployment's sources, policies and approved mappings as one file: export, plan and apply."""

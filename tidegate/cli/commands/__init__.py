"""The commands, a module for each group. `tidegate.cli.main` registers them."""

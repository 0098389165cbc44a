"""The commands, a module for each group. `tidegate.ui.cli.main` registers them."""

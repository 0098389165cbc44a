"""The three front ends: the command line, the terminal UI and the web console."""

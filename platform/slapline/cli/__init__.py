"""The `slapline` command: a module for each group of commands."""

"""A module for each periodic duty: the scheduler calls its `run()` every `SECONDS`."""

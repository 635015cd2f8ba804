"""Background jobs: asking for one, holding one, and the workers that are alive."""

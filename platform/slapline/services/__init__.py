"""What the platform does, for the web site, the workers and the command line alike."""

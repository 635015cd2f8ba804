"""Training of the detectors on annotated slaps."""

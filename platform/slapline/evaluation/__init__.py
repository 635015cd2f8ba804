"""Scores and reports for models on annotated slaps."""

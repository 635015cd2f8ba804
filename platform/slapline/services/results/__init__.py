"""Slaps and their results: writing, reading, reviewing and exporting them."""

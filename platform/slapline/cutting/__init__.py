"""Upright pictures of rotated boxes: a finger's crop, and an impression on a card."""

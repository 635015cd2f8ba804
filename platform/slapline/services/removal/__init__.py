"""Deleting slaps, subjects and batches, with every trace of them."""

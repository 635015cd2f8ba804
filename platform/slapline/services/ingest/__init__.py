"""Batches, from the first byte of an upload until each slap waits for a worker."""

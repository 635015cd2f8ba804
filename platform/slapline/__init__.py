"""Slapline finds, labels and crops the fingers in slap fingerprint images."""

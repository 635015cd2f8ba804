"""Agencies, their users and tokens, and the log of what they did."""

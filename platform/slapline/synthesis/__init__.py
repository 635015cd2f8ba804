"""Seeded synthetic slaps with exact boxes."""

"""The Flask site and the JSON API."""

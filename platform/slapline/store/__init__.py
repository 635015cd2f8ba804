"""The Postgres tables and the object store."""

"""The platform as a whole: its state, its consistency and its backups."""

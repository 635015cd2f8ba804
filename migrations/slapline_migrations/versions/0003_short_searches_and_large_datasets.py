"""Index short searches and all foreign keys, let a job freeze a dataset, and note a run's first weights."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_PAIRS_IN = r"""
    CREATE OR REPLACE FUNCTION pairs_in(name text) RETURNS text[]
    LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE COST 10000 AS $$ BEGIN
    RETURN string_to_array(regexp_replace(lower(name), '.', E'\\&\n\\&\n\\&', 'g'), E'\n'); END $$
"""
_INDEXES = (
    ("dataset_items", "image", "dataset_id"),
    ("datasets", "job_id"),
    ("evaluations", "dataset_id"),
    ("models", "dataset_id"),
    ("promotions", "model"),
    ("schedules", "last_dataset_id"),
    ("schedules", "last_job_id"),
    ("tokens", "issuer_id"),
    ("training_runs", "dataset_id"),
    ("training_runs", "evaluation_id"),
)


def upgrade() -> None:
    op.add_column("training_runs", sa.Column("bundled", sa.Text()))
    op.add_column("datasets", sa.Column("job_id", sa.BigInteger()))
    op.create_foreign_key("datasets_job_id_fkey", "datasets", "jobs", ["job_id"], ["id"])
    op.drop_index("dataset_items_dataset_id_image_idx")
    for table, *columns in _INDEXES:
        op.create_index("_".join([table, *columns, "idx"]), table, columns)
    op.execute(_PAIRS_IN)
    op.execute(
        "CREATE INDEX slaps_source_pairs_idx ON slaps USING gin (pairs_in(source)) WITH (gin_pending_list_limit = 256)"
    )
    # A new expression has no statistics, and autovacuum gathers none for a table that is at rest.
    op.execute("ANALYZE slaps")

"""Index any search and all foreign keys, let a job freeze a dataset, and note a run's first weights."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_PIECES_OF = r"""
    CREATE OR REPLACE FUNCTION pieces_of(name text) RETURNS text[]
    LANGUAGE plpgsql IMMUTABLE COST 10000 AS $$ DECLARE low text = lower(name); BEGIN
    RETURN string_to_array(regexp_replace(low, '.', E'\\&\n\\&\n\\&', 'g') || E'\n' || regexp_replace(
        concat_ws(E'\n', low, substr(low, 2), substr(low, 3)), '...', E'\n\\&\n', 'gn'), E'\n'); END $$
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
    op.execute(_PIECES_OF)
    op.drop_index("slaps_source_idx")
    op.execute(
        "CREATE INDEX slaps_source_pieces_idx ON slaps USING gin (pieces_of(source)) "
        "WITH (gin_pending_list_limit = 256)"
    )
    # A new expression has no statistics, and autovacuum gathers none for a table that is at rest.
    op.execute("ANALYZE slaps")

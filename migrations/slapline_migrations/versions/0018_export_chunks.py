"""Add the chunks of an export whose crops other workers encode."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.create_table(
        "export_chunks",
        sa.Column("id", sa.BigInteger(), sa.Identity(), primary_key=True),
        sa.Column(
            "export_id",
            sa.BigInteger(),
            sa.ForeignKey("exports.id", name="export_chunks_export_id_fkey", ondelete="CASCADE"),
            nullable=False,
        ),
        sa.Column(
            "job_id", sa.BigInteger(), sa.ForeignKey("jobs.id", name="export_chunks_job_id_fkey", ondelete="SET NULL")
        ),
        sa.Column("slap_ids", JSONB(), nullable=False),
        sa.Column("key", sa.Text()),
    )
    for column in ("export_id", "job_id"):
        op.create_index(f"export_chunks_{column}_idx", "export_chunks", [column])

"""Find a subject's manifest rows, and an address's audit entries, without reading all of either table."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.create_index("audit_events_address_id_idx", "audit_events", ["address", "id"])
    has_subject = sa.text("subject IS NOT NULL")
    op.create_index("manifest_rows_subject_idx", "manifest_rows", ["subject"], postgresql_where=has_subject)

"""Take slaps of both index fingers out of datasets, since one of them made its whole dataset unusable."""

from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.execute("""DELETE FROM dataset_items WHERE entry @> '{"fingers": [{"position": 2}, {"position": 7}]}'""")

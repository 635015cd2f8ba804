"""`python -m slapline_migrations "Add a column"` drafts a revision from the tables and a migrated database."""

import sys

from alembic import command

from slapline.store.database import transaction
from slapline.store.schema import alembic_config

with transaction(patient=True) as session:
    command.revision(alembic_config(session.connection()), sys.argv[1], autogenerate=True)

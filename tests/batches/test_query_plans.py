from sqlalchemy import text

from slapline.formats.archives import InputFile
from slapline.services.ingest import batches, intake
from slapline.store.staging import staging
from tests.batches.filling import blanks

ROWS_SCANNED = text("SELECT sum(seq_tup_read) FROM pg_stat_xact_user_tables WHERE relname IN ('files', 'slaps')")


def test_checking_the_keys_of_new_rows_reads_no_whole_table(batch):
    inputs = [InputFile(name, data) for name, data in blanks(40).items()]
    with staging() as staged:
        delivery = intake.prepare(staged, batch, inputs)
        with batches.locked(batch.id) as session:
            before = session.scalar(ROWS_SCANNED)
            intake.record(session, delivery)
            assert session.scalar(ROWS_SCANNED) == before

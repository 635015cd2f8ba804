"""Rows for many tenprints, written by SQL. Their objects do not exist, so they serve only to time queries.

Tenprints are numbered from 1. An even one is a transaction of 14 impressions, four of them slaps. An odd one is three
loose slaps that a manifest describes. Tenprint n has the files and slaps from 4n on, and the impressions from 16n on.

A tenth of the tenprints are in small batches, and the rest in one large batch, whose last slaps still wait. The first
ten batches are another agency's. All batches are paused, so that no worker looks for their images.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import text
from sqlalchemy.orm import Session

from slapline.store.database import owner_transaction

SLAPS_PER_TENPRINT = 3.5
SMALL_BATCH = 50
FREQUENT_SUBJECT = 1001
"""The subject of every thousandth tenprint, as a stand-in for "unknown" would be."""

_OTHER_AGENCYS_BATCHES = 10
_NUMBERED_TABLES = ("files", "slaps", "jobs", "subjects", "tenprints", "impressions", "manifests", "manifest_rows")
_LARGE_TABLES = [*_NUMBERED_TABLES, "fingers", "audit_events", "missing_files", "sheets"]

_PLAN = (
    "INSERT INTO agencies (name) VALUES ('County')",
    """INSERT INTO batches (agency_id, name, state)
       SELECT CASE WHEN n < least(:others, :small) THEN (SELECT max(id) FROM agencies) ELSE :agency END,
              'Batch ' || n, 'paused'
       FROM generate_series(0, :small) AS n ORDER BY n""",
    """CREATE TEMPORARY TABLE tenprint_plan ON COMMIT DROP AS
       SELECT n, batches.id AS batch_id, agency_id, n % 2 = 1 AS loose, n > :done AS waits,
              n % 100 = 42 AND n <= :done AS contradicted,
              CASE WHEN n % 1000 = 0 AND n > :frequent THEN :frequent WHEN n % 10 = 0 THEN n - 9 ELSE n END AS subject,
              format('region-%s/day-%s/%s', n % 17, n / 1000, md5(n::text)::varchar(12)) AS stem
       FROM generate_series(1, :count) AS n
       JOIN batches ON batches.id = (SELECT max(id) FROM batches) - :small + least((n - 1) / :size, :small)
       ORDER BY n""",
    # One slap in 13 is for review, and one in 201 has failed.
    """CREATE TEMPORARY VIEW slap_plan AS
       SELECT tenprint_plan.*, k, id, CASE WHEN loose THEN id ELSE 4 * n END AS file_id,
              stem || CASE WHEN loose THEN '_' || k || '.wsq' ELSE '.eft' END AS name,
              CASE WHEN waits THEN NULL WHEN id % 201 = 7 THEN 'failed'
                   WHEN id % 13 = 0 OR contradicted THEN 'review' ELSE 'ok' END AS status
       FROM tenprint_plan, LATERAL generate_series(0, 3 - loose::int) AS k, LATERAL (SELECT 4 * n + k AS id) AS slap""",
)

_FILES = (
    """INSERT INTO manifests (id, batch_id, name, folder_key, depth, step, rows)
       SELECT batch_id, batch_id, 'manifest.csv', '', 0, 'done', 3 * count(*)
       FROM tenprint_plan WHERE loose GROUP BY batch_id""",
    """INSERT INTO manifest_rows (id, manifest_id, batch_id, key, line, path, subject, absent, used)
       SELECT id, batch_id, batch_id, name, id, name, 'S' || subject, '[]', n % 1000 <> 1 FROM slap_plan WHERE loose""",
    # One file in 101 is a duplicate.
    """INSERT INTO files (id, batch_id, agency_id, name, size, sha256, key, outcome, duplicate_of_id, row_id,
                          row_doubt)
       SELECT id, batch_id, agency_id, name, 150000, encode(sha256(name::bytea), 'hex'), 'none',
              CASE WHEN status = 'failed' THEN 'failed' ELSE 'accepted' END,
              CASE WHEN n % 101 = 0 THEN 4 * (n - 1) END, CASE WHEN loose AND n % 1000 <> 1 THEN id END,
              CASE WHEN n % 10000 = 1 THEN 'Two files fit its row.' END
       FROM slap_plan WHERE id = file_id""",
    """INSERT INTO missing_files (batch_id, name, name_hash)
       SELECT batch_id, stem || '.pdf', md5(stem) FROM tenprint_plan WHERE waits AND n % 2 = 0""",
    """INSERT INTO sheets (batch_id, file_id, page, finding)
       SELECT batch_id, 4 * n, 1, '{"passed_over": {"code": "card_back", "message": "It is the back of a card."}}'
       FROM tenprint_plan WHERE n % 20 = 0""",
)

_SLAPS = (
    """INSERT INTO jobs (id, kind, queue, payload, agency_id, batch_id, size, turn, state, started_at, finished_at)
       SELECT n / 8 + 1000, 'segment', 'segment', '{}', min(agency_id), max(batch_id), 28, n / 8,
              CASE WHEN bool_or(waits) THEN 'paused' ELSE 'done' END,
              CASE WHEN NOT bool_or(waits) THEN now() - (:done - min(n)) * interval '70 ms' END,
              CASE WHEN NOT bool_or(waits) THEN now() - (:done - max(n)) * interval '70 ms' END
       FROM tenprint_plan GROUP BY n / 8 ORDER BY 1""",
    """INSERT INTO slaps (id, agency_id, batch_id, file_id, source, job_id, status, reasons, hand, confidence,
                          ppi, width, height, model, revision, finished_at)
       SELECT id, agency_id, batch_id, file_id, name, CASE WHEN waits THEN n / 8 + 1000 END, status,
              CASE WHEN status = 'failed' THEN '[{"code": "damaged", "message": "The image is damaged."}]'
                   WHEN contradicted THEN '[{"code": "out_of_sequence", "message": "Two fingers are swapped."}]'
                   WHEN status = 'review' THEN jsonb_build_array(jsonb_build_object(
                      'code', (ARRAY['cut_off', 'too_faint', 'finger_missing', 'hand_unsure', 'box_unsure'])[n % 5 + 1],
                      'message', 'An examiner should look at the right little finger.'))
                   ELSE '[]' END,
              CASE WHEN status <> 'failed' AND k < 2 THEN (ARRAY['right', 'left'])[k + 1] END,
              CASE status WHEN 'ok' THEN 0.99 WHEN 'review' THEN n % 997 / 1100.0 ELSE 0 END,
              500, 1600, 1500, 'crfseg-lite', (NOT waits)::int,
              CASE WHEN NOT waits THEN now() - (:done - n) * interval '70 ms' END
       FROM slap_plan""",
    """INSERT INTO fingers (slap_id, position, cx, cy, width, height, angle, confidence, crop_start, crop_size)
       SELECT id, position, 150 * position, 600, 250, 420, 0, 0.99, 0, 0
       FROM slap_plan, unnest(CASE WHEN k = 0 THEN '{2,3,4,5}' WHEN k = 1 THEN '{7,8,9,10}' WHEN loose THEN '{1,6}'
                                   WHEN k = 2 THEN '{1}' ELSE '{6}' END::int[]) AS position
       WHERE status <> 'failed'""",
)

_TENPRINTS = (
    """INSERT INTO subjects (id, agency_id, name)
       SELECT n, agency_id, 'S' || n FROM tenprint_plan WHERE n = subject""",
    """WITH checks AS MATERIALIZED (
           SELECT jsonb_build_object('status', 'ok', 'reasons', '[]'::jsonb, 'moves', '[]'::jsonb,
                                     'settled', '[]'::jsonb, 'fingers', jsonb_agg(finger)) AS sound
           FROM generate_series(1, 10) AS n, jsonb_build_object('position', n, 'check', 'confirmed') AS finger)
       INSERT INTO tenprints (id, agency_id, batch_id, subject_id, loose, in_queue, recapture, "check")
       SELECT n, agency_id, batch_id, subject, loose, contradicted,
              CASE WHEN n % 1000 = 44 THEN '[5]' ELSE '[]' END::jsonb,
              CASE WHEN contradicted THEN sound || '{"status": "review", "reasons": [{"code": "out_of_sequence",
                        "positions": [2, 3], "impressions": [], "message": "Two fingers are swapped."}]}'
                   WHEN NOT waits THEN sound END
       FROM tenprint_plan, checks""",
    """INSERT INTO impressions (id, tenprint_id, file_id, slap_id, part, stored_part, code, impression_type)
       SELECT 16 * n + k, n, 4 * n + k * loose::int, CASE WHEN k < 4 THEN 4 * n + k END, part, part,
              CASE WHEN NOT loose THEN (ARRAY[13, 14, 11, 12, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10])[k + 1] END,
              CASE WHEN NOT loose THEN (k >= 4)::int END
       FROM tenprint_plan, LATERAL generate_series(0, CASE WHEN loose THEN 2 ELSE 13 END) AS k,
            LATERAL (SELECT CASE WHEN NOT loose THEN k + 2 END AS part) AS record""",
)

_HISTORY = (
    """INSERT INTO audit_events (at, agency_id, action, actor, target, detail)
       SELECT now() - (:count - n) * interval '30 s', agency_id,
              CASE WHEN n % 5000 = 0 THEN 'deletion' WHEN n % 9 = 0 THEN 'correction' ELSE 'view' END,
              'examiner' || n % 40, 'slap:' || 4 * n, '{}'
       FROM tenprint_plan""",
    """INSERT INTO exports (agency_id, batch_id, filter, crops, transactions, at_once, requested_by, finished_at)
       SELECT agency_id, id, '{}', 'png', false, false, 'admin', now() FROM batches""",
    """INSERT INTO deletions (agency_id, scope, slap_id, requested_by, slaps, finished_at)
       SELECT agency_id, 'slap', 4 * n + 3, 'admin', 1, now() FROM tenprint_plan WHERE n % 100 = 1""",
    """INSERT INTO webhooks (agency_id, url, secret, events)
       VALUES (:agency, 'http://127.0.0.1/hook', '', '[]')""",
    """INSERT INTO webhook_messages (webhook_id, uuid, type, data, state)
       SELECT (SELECT max(id) FROM webhooks), gen_random_uuid(), 'review.finished', '{}', 'delivered'
       FROM tenprint_plan WHERE n % 5 = 0""",
)

# Two datasets and their models. One has the small batches alone, and the other a part of the large batch too.
_LEARNING = (
    "UPDATE agencies SET share_for_training = true",
    "INSERT INTO datasets (name) VALUES ('Small batches'), ('All')",
    """INSERT INTO dataset_items (dataset_id, slap_id, image, subject_id, part, entry)
       SELECT datasets.id, 4 * n, md5(n::text), subject_id, 'train', '{}'
       FROM datasets, (SELECT id AS n, subject_id, batch_id FROM tenprints) AS tenprint
       WHERE batch_id < :large OR datasets.name = 'All' AND n % 10 = 1""",
    """INSERT INTO models (name, kind, recipe, key, size, dataset_id, lineage)
       SELECT 'tuned-' || id, 'crfseg-lite', '{}', 'none', 0, id, jsonb_build_array(id) FROM datasets""",
)


def fill(agency_id: int, tenprints: int, waiting: float = 0.2) -> int:
    """Fill a database that has no slaps, and give the id of the large batch."""
    values = {
        "agency": agency_id,
        "count": tenprints,
        "done": round(tenprints * (1 - waiting)),
        "size": SMALL_BATCH,
        "small": tenprints // 10 // SMALL_BATCH,
        "others": _OTHER_AGENCYS_BATCHES,
        "frequent": FREQUENT_SUBJECT,
    }
    with owner_transaction() as session:
        with _without_indexes(session):
            for step in (*_PLAN, *_FILES, *_SLAPS, *_TENPRINTS, *_HISTORY):
                session.execute(text(step), values)
        for table in _NUMBERED_TABLES:
            session.execute(text(f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}"))
        large: int = session.execute(text("SELECT max(id) FROM batches")).scalar_one()
    _vacuum()
    return large


def fill_slaps(agency_id: int, slaps: int, waiting: float = 0.2) -> int:
    """As `fill`, with as many tenprints as have this many slaps."""
    return fill(agency_id, round(slaps / SLAPS_PER_TENPRINT), waiting)


def add_models(large: int) -> None:
    with owner_transaction() as session:
        for step in _LEARNING:
            session.execute(text(step), {"large": large})
    _vacuum("dataset_items")


@contextmanager
def _without_indexes(session: Session) -> Iterator[None]:
    """Drop the large tables' foreign keys and plain indexes, and then make each anew in one pass, which is quicker."""
    foreign_keys = """SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
                             format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname,
                                    pg_get_constraintdef(oid))
                      FROM pg_constraint WHERE contype = 'f' AND conrelid::regclass::text = ANY(:tables)"""
    indexes = """SELECT format('DROP INDEX %s', indexrelid::regclass), pg_get_indexdef(indexrelid)
                 FROM pg_index WHERE NOT indisunique AND indrelid::regclass::text = ANY(:tables)"""
    found = session.execute(text(f"{indexes} UNION ALL {foreign_keys}"), {"tables": _LARGE_TABLES}).all()
    for drop, _ in found:
        session.execute(text(drop))
    yield
    session.execute(text("SET LOCAL maintenance_work_mem = '1GB'"))
    for _, create in found:
        session.execute(text(create))


def _vacuum(table: str = "") -> None:
    """Autovacuum would have done this while so many rows came in."""
    with owner_transaction() as session:
        owner = session.connection().engine
    with owner.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.execute(text(f"VACUUM ANALYZE {table}"))

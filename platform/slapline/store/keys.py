"""Where things lie in the bucket. docs/jobs.md shows the layout.

No key is written twice: each call gives a new one, and the row that commits names the one that counts. So a
worker that has lost its lease cannot spoil the work of the one that took over.
"""

import secrets
from uuid import UUID

from slapline.store.tables.batches import Batch
from slapline.store.tables.exports import Export
from slapline.store.tables.slaps import StoredSlap

ROOT = "v1/"


def agency(agency_id: int) -> str:
    """What all of an agency's keys start with."""
    return f"{ROOT}agencies/{agency_id}/"


def piece(batch: Batch, upload_id: UUID) -> str:
    return _in_batch(batch.agency_id, batch.id, f"uploads/{upload_id}/")


def original(batch: Batch) -> str:
    return _in_batch(batch.agency_id, batch.id, "originals/")


def crops(slap: StoredSlap) -> str:
    return _in_batch(slap.agency_id, slap.batch_id, "crops/")


def image(batch: Batch) -> str:
    return _in_batch(batch.agency_id, batch.id, "images/")


def export_part(export: Export) -> str:
    return _in_batch(export.agency_id, export.batch_id, f"exports/{export.id}/")


def model(name: str) -> str:
    return _tagged(f"{ROOT}models/{name}-")


def checkpoint(job_id: int) -> str:
    return _tagged(f"{ROOT}checkpoints/{job_id}-")


def _in_batch(agency_id: int, batch_id: int, start: str) -> str:
    return _tagged(f"{agency(agency_id)}batches/{batch_id}/{start}")


def _tagged(start: str) -> str:
    return start + secrets.token_hex(8)

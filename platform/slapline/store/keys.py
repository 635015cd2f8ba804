"""Where things lie in the bucket.

    v1/agencies/A/batches/B/uploads/U/TAG          a piece of an upload that is not unpacked yet
    v1/agencies/A/batches/B/originals/TAG          an image or a transaction, as it was sent
    v1/agencies/A/batches/B/slaps/S/crops-TAG      a slap's preview and crops, end to end
    v1/agencies/A/batches/B/slaps/S/image-TAG      its image, once another slap of its file has been deleted

No key is written twice: each write takes a new tag, and the row that commits names the one that counts. So a
worker that has lost its lease cannot spoil the work of the one that took over.
"""

import secrets

ROOT = "v1/"


def tag() -> str:
    return secrets.token_hex(8)


def agency(agency_id: int) -> str:
    return f"{ROOT}agencies/{agency_id}/"


def batch(agency_id: int, batch_id: int) -> str:
    return f"{agency(agency_id)}batches/{batch_id}/"


def slap(agency_id: int, batch_id: int, slap_id: int) -> str:
    return f"{batch(agency_id, batch_id)}slaps/{slap_id}/"


def original(agency_id: int, batch_id: int) -> str:
    return f"{batch(agency_id, batch_id)}originals/{tag()}"

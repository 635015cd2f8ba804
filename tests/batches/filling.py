"""Batches and files for the tests, and ways to look at what became of them."""

import io
import re
import zipfile
from contextlib import suppress
from functools import cache

import numpy as np
from sqlalchemy import select

from slapline.fingers import Hand
from slapline.formats.images import encode_image
from slapline.services.ingest import batches, files, progress, uploads
from slapline.services.operations import consistency
from slapline.services.results import slaps
from slapline.store import collection, objects, packs, schema, staging
from slapline.store.database import transaction
from slapline.store.tables.accounts import Agency
from slapline.synthesis.slap import draw_slap
from slapline_workers.worker import WorkLoop


def new_batch(agency="Bureau", **options):
    with transaction() as session:
        found = session.scalar(select(Agency).where(Agency.name == agency)) or Agency(name=agency)
        session.add(found)
        session.flush()
        return batches.create(session, found.id, "Batch", **options)


@cache
def slap_pixels():
    return draw_slap(1, hand=Hand.RIGHT, angle=0, capture="livescan", plain=True).slap.pixels


@cache
def slap_png(variant=0):
    """Variants differ in one pixel."""
    pixels = slap_pixels().copy()
    pixels[0, variant] ^= 1
    return encode_image(pixels, 500)


def blank_png(variant=0):
    """An image that is quick to segment."""
    pixels = np.full((64, 64), 255, np.uint8)
    pixels.flat[variant] = 254
    return encode_image(pixels, 500)


def blanks(count, start=0):
    return {f"{number}.png": blank_png(number) for number in range(start, start + count)}


def zipped(contents):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        for name, data in contents.items():
            writer.writestr(zipfile.ZipInfo(name), data)
    return archive.getvalue()


def send(batch, contents):
    return uploads.receive(batch, [(name, io.BytesIO(data)) for name, data in contents.items()])


def work(*queues):
    return WorkLoop(queues or ["ingest", "segment", "chores"]).work()


def control(action, batch, *arguments):
    with transaction() as session:
        action(session, batch, *arguments)


def slaps_of(batch, **which):
    with transaction() as session:
        return slaps.page(session, batch, slaps.Filter(**which), limit=10_000)


def files_of(batch):
    with transaction() as session:
        return files.page(session, batch, limit=10_000)


def current(batch):
    with transaction() as session:
        return batches.get(session, batch.agency_id, batch.id)


def progress_of(batch):
    with transaction() as session:
        return progress.of(session, [batch])[batch.id]


def stored_keys():
    """The keys of all that the bucket holds, with each pack's members in its place."""
    found = set()
    for entry in objects.listing():
        if re.match(packs.PACK_KEY, entry.key):
            with suppress(objects.MissingObject):
                head = objects.get(entry.key, 0, packs.INDEX_BYTES)
                found |= {member.key for member in packs.members(entry.key, head)}
        else:
            found.add(entry.key)
    return found


def lose(key):
    """Takes an object or a member of a pack from the bucket, and leaves the rows that name it."""
    with transaction() as session:
        staging.discard(session, [key])
    collection.collect()


def assert_tidy():
    """The bucket holds just what the rows name, and the counters are right."""
    while collection.collect():
        pass
    with transaction() as session:
        assert stored_keys() == set(session.scalars(schema.named_keys()))
    assert list(consistency.problems()) == []

"""What must hold once the faults are over."""

from collections import Counter

import pytest
from sqlalchemy import select

from slapline.formats.images import decode_image
from slapline.services.operations import consistency
from slapline.services.results import slaps
from slapline.store import objects, schema
from slapline.store.database import transaction
from slapline.store.tables.slaps import StoredSlap
from tests.batches.filling import stored_keys
from tests.faults.slap_files import expected_result
from tests.instances import wait_for


def audit_slaps(sources):
    """Counts what is amiss with the stored slaps, which should be these."""
    with transaction(may_idle=True) as session:
        rows = session.scalars(select(StoredSlap)).all()
    results = Counter()
    for row in rows:
        results[row.source] += row.revision - bool(row.reviewed_at)
    return {
        "slaps lost": sum(not results[source] for source in sources),
        "slaps doubled": sum(count > (source in sources) for source, count in results.items()),
        "slaps with another result than without faults": sum(not _as_expected(row) for row in rows),
        "crops missing": sum(map(_missing_crops, rows)),
    }


def audit_bucket():
    """Waits for the scheduler to delete what dead processes had begun to write."""

    def unnamed():
        with transaction(may_idle=True) as session:
            return stored_keys() - set(session.scalars(schema.named_keys()))

    try:
        wait_for(lambda: not unnamed(), pause=1)
    except AssertionError:
        print("Orphans:", *unnamed())
    return {"orphan objects": len(unnamed()), "problems in slapline check": len(list(consistency.problems()))}


def _as_expected(row):
    def figures(result):
        return [value for finger in result.fingers for value in (finger.position, finger.box.cx, finger.box.cy)]

    found, expected = slaps.result_of(row), expected_result(row.source)
    assert expected.fingers, "the run's own slaps must be good ones"
    same_status = bool(row.reviewed_at) or found.status == expected.status
    return same_status and figures(found) == pytest.approx(figures(expected), abs=0.5)


def _missing_crops(row):
    try:
        return sum(not decode_image(crop)[0].size for crop in slaps.crops(row).values())
    except objects.MissingObject:
        return len(row.fingers)

"""Compares what the platform made of a wave with what was sent, and with the results that no platform gives."""

import hashlib
import io
import json
import zipfile
from collections import Counter
from functools import cache

import numpy as np
from sqlalchemy import select

from slapline.formats.images import decode_image
from slapline.services.results import slaps
from slapline.store import objects
from slapline.store.tables.slaps import StoredSlap
from slapline.store.tables.tenprints import Subject
from tests.faults.rig import in_transaction, patiently

_BOX = ("cx", "cy", "width", "height", "angle")


def audit_rows(wave):
    """Counts what is amiss with the stored slaps. Run it after the last fault, since a failover could lose rows."""
    its_slaps = select(StoredSlap, Subject.agency_id).where(StoredSlap.batch_id == wave.batch_id)
    its_slaps = its_slaps.outerjoin(Subject, Subject.id == StoredSlap.subject_id)
    found = in_transaction(lambda session: session.execute(its_slaps).all())
    damage = _compare(wave, "stored slaps", [slaps.record_of(row) for row, _ in found if row.status])
    for row, subjects_agency in found:
        sent = wave.sent.get(row.source)
        damage["stored slaps of another agency"] += {row.agency_id, subjects_agency} != {wave.agency.id}
        damage["stored slaps with another file"] += sent is None or sent.sha256 != row.file.sha256
        # Where there is a sequence check, it may rightly give a second result.
        alone = sent is not None and len(sent.capture.records) == 1
        damage["stored slaps that got two results"] += alone and row.revision > 1 + bool(row.reviewed_at)
    return damage


def audit_messages(wave):
    """A message may come twice, but each event must have one id, and the right content."""
    statuses = Counter(record["status"] for record in _expected(wave, with_the_deleted=True).values())
    finished, ready = (list(wave.messages(event).values()) for event in ("batch.finished", "export.ready"))
    told = [Counter({status: data[status] for status in ("ok", "review", "failed")}) for data in finished]
    return Counter(
        {
            "events lost": (not finished) + (not ready),
            "events doubled": (len(finished) > 1) + (len(ready) > 1),
            "events with wrong content": sum(counts != statuses for counts in told)
            + sum(data["export_id"] != wave.export.id for data in ready),
        }
    )


def audit_export(wave, reference):
    """Counts what is amiss with the export. `reference` is the folder that the captures' crops are in."""
    records, tenprints = [], []
    damage = Counter({"export parts damaged": 0, "crops missing or different": 0})
    for part in wave.export.parts:
        content = patiently(lambda part=part: objects.get(part.key))
        damage["export parts damaged"] += hashlib.sha256(content).hexdigest() != part.sha256
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            its_records = [json.loads(line) for line in archive.read("results.jsonl").splitlines()]
            tenprints += [json.loads(line) for line in archive.read("tenprints.jsonl").splitlines()]
            damage["crops missing or different"] += _count_wrong_crops(wave, its_records, archive, reference)
        records += its_records
    damage.update(_compare(wave, "exported slaps", records))
    damage["tenprints lost, doubled or with another check"] = _count_wrong_tenprints(wave, tenprints)
    return damage


def _expected(wave, with_the_deleted=False):
    """The record that each slap must have, by source and part."""
    return {
        (source, part): record
        for source, sent in wave.sent.items()
        for (name, part), record in sent.capture.records.items()
        if name == sent.copy_of and (with_the_deleted or sent.subject != wave.deleted_subject)
    }


def _compare(wave, what, records):
    expected = _expected(wave)
    counts = Counter((record["source"], record["part"]) for record in records)
    known = [record for record in records if (record["source"], record["part"]) in expected]
    others = [record for record in known if record["subject"] != wave.sent[record["source"]].subject]
    different = [record for record in known if not _is_same(record, expected[record["source"], record["part"]])]
    for record in others[:3] + different[:3]:
        print(f"{wave.name}: wrong among the {what}: {record}", flush=True)
    return Counter(
        {
            f"{what} lost": len(expected.keys() - counts.keys()),
            f"{what} doubled, or left after their deletion": (counts - Counter(expected.keys())).total(),
            f"{what} given to another subject": len(others),
            f"{what} with another result than without faults": len(different),
        }
    )


def _is_same(record, expected):
    def labels(each):
        reasons = [reason["code"] for reason in each["reasons"]]
        return each["status"], reasons, [finger["position"] for finger in each["fingers"]]

    if labels(record) != labels(expected):
        return False
    pairs = zip(record["fingers"], expected["fingers"], strict=True)
    return all(abs(one[side] - other[side]) < 0.5 for one, other in pairs for side in _BOX)


def _count_wrong_crops(wave, records, archive, reference):
    expected, names = _expected(wave), set(archive.namelist())
    wrong = 0
    for record in records:
        right = expected.get((record["source"], record["part"]), {"fingers": []})
        for finger, right_finger in zip(record["fingers"], right["fingers"], strict=False):
            path = finger["crop"]
            wrong += path not in names or not _shows_the_same(archive.read(path), reference / right_finger["crop"])
    return wrong


@cache
def _shows_the_same(crop, path):
    """The cache stays small, since all copies of a capture have the same crops."""
    return np.array_equal(decode_image(crop)[0], decode_image(path.read_bytes())[0])


def _count_wrong_tenprints(wave, lines):
    def summary(subject, sources, line):
        reasons = sorted((reason["code"], *reason["positions"]) for reason in line["reasons"])
        checks = [finger["check"] for finger in line["fingers"]] if len(line["impressions"]) > 1 else []
        return json.dumps([subject, sorted(sources), len(line["impressions"]), line["status"], reasons, checks])

    sources, captures = {}, {}
    for source, sent in wave.sent.items():
        if sent.subject != wave.deleted_subject:
            sources.setdefault(sent.subject, []).append(source)
            captures[sent.subject] = sent.capture
    expected = Counter(summary(subject, sources[subject], captures[subject].tenprint) for subject in sources)
    # A tenprint whose files fall into two parts of the export is listed in both.
    unique = {line["id"]: line for line in lines}.values()
    found = Counter(summary(line["subject"], line["sources"], line) for line in unique)
    for wrong in list(found - expected)[:3]:
        print(f"{wave.name}: wrong among the tenprints: {wrong}", flush=True)
    return max((expected - found).total(), (found - expected).total())

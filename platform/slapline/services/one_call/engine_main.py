"""The main module of an engine process. It gets a model, and then answers calls until its web process has gone."""

import base64
import json
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

import cv2

from slapline.engine import ProcessedSlap, process_tenprint, tenprint_record
from slapline.formats.archives import InputFile
from slapline.formats.records import Origin, Record, to_record
from slapline.impressions import Impression, Tenprint, join_loose
from slapline.memory import keep_freed_memory
from slapline.models.bundle import Bundle
from slapline.models.detector import Detector
from slapline.models.loading import choose_device, detector_of
from slapline.output.options import CropFormat, OutputOptions
from slapline.output.writer import Writer
from slapline.quality import scored_record
from slapline.readers.cards import LastPage
from slapline.readers.table import may_hold_cards, read_file, read_tenprints
from slapline.results import InputError, Reason, Result
from slapline.services.one_call.messages import MAX_SLAPS, Call

_MEDIA_TYPES = {
    CropFormat.PNG: "image/png",
    CropFormat.WSQ: "image/x-wsq",
    CropFormat.JP2: "image/jp2",
    CropFormat.ISO: "application/octet-stream",
}


def serve(connection: Connection) -> None:
    """Sends None once the model is loaded, and the JSON answer for each Call. A Reason takes the place of either."""
    cv2.setNumThreads(1)
    keep_freed_memory()
    try:
        detector = _load(*connection.recv())
    except InputError as error:
        connection.send(error.reason)
        return
    connection.send(None)
    while True:
        # No variable holds the call, so that its images do not stay in memory until the next one.
        connection.send(_answer_or_reason(connection.recv(), detector))


def _load(bundle: Bundle, device: str) -> Detector:
    # For one slap at a time, a GPU gains the small model nothing.
    return detector_of(bundle, "cpu" if bundle.kind == "crfseg-lite" else choose_device(device))


def _answer_or_reason(call: Call, detector: Detector) -> bytes | Reason:
    try:
        return answer(call, detector)
    except InputError as error:
        return error.reason


def answer(call: Call, detector: Detector) -> bytes:
    """The records that `slapline segment` would write for these files, as JSON, with each crop as a data: URL."""
    results: list[list[Record]] = [[] for _ in call.files]
    passed_over: list[Record] = []
    tenprints = []
    file_of: dict[Impression, int] = {}
    last = LastPage()
    for index, file in enumerate(call.files):
        try:
            found = _read(call, file, passed_over, last)
        except InputError as error:
            results[index].append(to_record(Result.failed(error.reason), Origin(file.name, subject=call.subject)))
            continue
        tenprints += found
        file_of |= {slap: index for tenprint in found for slap in tenprint.slaps}
        if len(file_of) > MAX_SLAPS:
            raise InputError("too_many_slaps", f"One call takes up to {MAX_SLAPS} slaps. Send more as a batch.")

    checked = []
    for tenprint in join_loose(tenprints):
        processed = process_tenprint(tenprint, detector, call.threshold, call.check)
        for slap in processed.slaps:
            results[file_of[slap.impression]].append(_record(call, tenprint, slap))
        if tenprint.subject or not tenprint.loose:
            checked.append(tenprint_record(processed))
    lists = {"results": [record for of_one_file in results for record in of_one_file], "tenprints": checked}
    if passed_over:
        lists["passed_over"] = passed_over
    return json.dumps(lists).encode()


def _read(call: Call, file: InputFile, passed_over: list[Record], last: LastPage) -> list[Tenprint]:
    # Sorting a scan's pages decodes them all, so a long one is refused before that.
    if may_hold_cards(file.data) and len(read_file(file.data)) > MAX_SLAPS:
        raise InputError("too_many_slaps", f"One call takes scans of up to {MAX_SLAPS} pages. Send more as a batch.")
    return read_tenprints(
        file.data,
        file.name,
        declared=call.declared,
        ppi=call.ppi,
        subject=call.subject,
        subject_field=call.sender.subject_field,
        layouts=call.layouts,
        on_passed_over=lambda page: passed_over.append(page.to_record(file.name)),
        last=last,
    )


def _record(call: Call, tenprint: Tenprint, slap: ProcessedSlap) -> Record:
    impression = slap.impression
    origin = Origin(
        impression.source,
        impression.part,
        impression.code,
        tenprint.transaction,
        tenprint.subject,
        page=impression.page,
        region=impression.region,
    )
    if call.least_nfiq2:
        record = scored_record(slap.result, origin, slap.crops, call.least_nfiq2)
    else:
        record = to_record(slap.result, origin)
    if call.crops is not CropFormat.NONE:
        written: dict[str, bytes] = {}
        writer = Writer(written.__setitem__, OutputOptions(call.crops, sender=call.sender))
        writer.write_crops("slap", record, slap.crops)
        for finger in record["fingers"]:
            encoded = base64.b64encode(written[finger["crop"]]).decode()
            finger["crop"] = f"data:{_MEDIA_TYPES[call.crops]};base64,{encoded}"
    return record


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))

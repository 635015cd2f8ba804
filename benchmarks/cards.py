"""How well hard synthetic cards are cut, and how long a card takes on one core.

python benchmarks/cards.py [--count 500] [--people 100] [--seed 0] [--segment]
python benchmarks/cards.py --time [SCAN]
"""

import argparse
import os
import statistics
import time
from collections import Counter
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import cv2

from slapline.engine import process_tenprint
from slapline.evaluation.cards import cutting_fault
from slapline.formats.records import on_page
from slapline.models.loading import load_detector
from slapline.readers.cards import card_of
from slapline.readers.table import read_tenprints
from slapline.results import Doubt, InputError, Status
from slapline.synthesis.card import Scanner, draw_card
from slapline.synthesis.card_prints import draw_card_prints


def score(seed, scan, detector, segment, tally):
    """Cards that were cut right are segmented only on request, since that takes most of the time."""
    tally["cards"] += 1
    tally["impressions"] += len(scan.prints)
    try:
        [tenprint] = read_tenprints(scan.jpeg)
    except InputError as error:
        tally["cards passed over"] += 1
        tally["wrong in silence"] += len(scan.prints)
        print(f"{seed}: {error}")
        return
    if tenprint.loose:
        [slap] = process_tenprint(tenprint, detector).slaps
        tally["cards not recognised"] += 1
        tally["wrong in silence"] += len(scan.prints) * (slap.result.status is not Status.FAILED)
        print(f"{seed}: not recognised, {slap.result.status}")
        return
    card, truth = card_of(tenprint), (scan.prints, scan.sheet.angle, scan.scanner.ppi)
    faults = {each.code: fault for each in tenprint.impressions if (fault := cutting_fault(card, each, *truth))}
    tally["cut right"] += len(scan.prints) - len(faults)
    tally["cards whose cut is in doubt"] += card.doubt is not None
    tally["slaps in review for that"] += sum(slap.doubt is not None for slap in tenprint.slaps)
    if not faults and not segment:
        return
    processed = process_tenprint(tenprint, detector, check=segment)
    silent = [code for code in faults if not is_pointed_out(code, card, processed)]
    tally["wrong in silence"] += len(silent)
    is_reviewed = any(slap.result.status is not Status.OK for slap in processed.slaps)
    tally["of those, on cards in review for another reason"] += len(silent) * is_reviewed
    if faults:
        print(f"{seed}: {faults}", f"IN SILENCE: {silent}" if silent else "", flush=True)
    if segment:
        count_reviews(processed, tally)
        for slap in processed.slaps:
            count_fingers(slap, scan.prints[slap.impression.code], tally)


def is_pointed_out(code, card, processed):
    """Whether a `card_unsure` reason concerns this very box. A review for any other reason does not count."""
    if code in card.unsure:
        return True
    for slap in processed.slaps:
        found = {finger.position for finger in slap.result.fingers}
        is_unsure = any(reason.code == Doubt.CARD_UNSURE for reason in slap.result.reasons)
        if is_unsure and code in card.empty and (code in found or code == slap.impression.code):
            return True
    return False


def count_reviews(processed, tally):
    codes = {reason.code for slap in processed.slaps for reason in slap.result.reasons}
    tally.update(f"cards with {code}" for code in codes)
    tally["cards with any reason"] += bool(codes) or processed.check.status is not Status.OK


def count_fingers(slap, truth, tally):
    found = {finger.position: finger.box for finger in on_page(slap.result.fingers, slap.impression.region)}
    right = sum(each.position in found and each.box.holds(found[each.position].centre) for each in truth)
    tally["plain fingers"] += len(truth)
    tally["plain fingers labelled right"] += right
    tally["slaps mislabelled in silence"] += slap.result.status is Status.OK and not right == len(truth) == len(found)


def time_one(data, detector):
    seconds = []
    for _ in range(8):
        start = time.process_time()
        [tenprint] = read_tenprints(data)
        read = time.process_time()
        crops = [slap.crops for slap in process_tenprint(tenprint, detector).slaps]
        seconds.append((read - start, time.process_time() - start))
    reading, whole = (statistics.median(each) for each in zip(*seconds[1:], strict=True))
    print(
        f"{whole:.2f} s of CPU for {sum(map(len, crops))} crops and the check; decoding and recognition {reading:.2f} s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--people", type=int, default=100, help="whose prints are pressed onto the cards")
    parser.add_argument("--seed", type=int, default=0, help="of the first card")
    parser.add_argument("--segment", action="store_true", help="also segment and check every card")
    parser.add_argument("--time", nargs="?", const="", metavar="SCAN")
    args = parser.parse_args()
    cv2.setNumThreads(0)
    detector = load_detector(None, "cpu")
    if args.time is not None:
        drawn = None if args.time else draw_card(0, draw_card_prints(0, plain=True), scanner=Scanner(angle=1.5)).jpeg
        time_one(drawn or Path(args.time).read_bytes(), detector)
        return
    tally = Counter({"wrong in silence": 0})
    for person in range(args.seed, args.seed + args.people):
        prints = draw_card_prints(person)
        for seed in range(person, args.seed + args.count, args.people):
            score(seed, draw_card(seed, prints), detector, args.segment, tally)
    print(f"{tally['cut right'] / tally['impressions']:.2%} cut right:", dict(tally))


if __name__ == "__main__":
    main()

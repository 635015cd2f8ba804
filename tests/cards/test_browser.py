"""A bureau's way with a form of its own, in Chromium against a running platform."""

import json
import secrets

import numpy as np
import pytest
from playwright.sync_api import expect
from sqlalchemy import select
from typer.testing import CliRunner

from slapline.cli.main import app
from slapline.formats.images import decode_image
from slapline.readers.table import read_file
from slapline.services.results import tenprints
from slapline.store.database import transaction
from slapline.store.tables.accounts import Agency
from slapline.store.tables.batches import Batch
from tests.batches.filling import progress_of, slaps_of
from tests.cards.scans import OTHER_FORM, back, bound, opened, plain_card
from tests.instances import wait_for
from tests.web import browsing, site


def drag(page, start, end):
    """From one point to another, in the inches of the board."""
    on_screen = (
        "(svg, [x, y]) => { const p = new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()); return [p.x, p.y] }"
    )
    for point, then in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(*page.locator("#board svg").evaluate(on_screen, list(point)))
        then()


def draw_form(page, blank):
    page.get_by_role("link", name="Card forms").click()
    page.get_by_role("link", name="Draw a form").click()
    page.get_by_label("Scan of a blank").set_input_files(blank)
    expect(page.get_by_text("8.30 × 9.50 inches")).to_be_visible()  # noqa: RUF001
    for box in sorted(OTHER_FORM.boxes, key=lambda box: box.position):
        drag(page, (box.left + 0.02, box.top + 0.02), (box.right - 0.02, box.bottom + 0.02))
    page.get_by_label("Name of the form").fill("<b>Form 7")
    page.get_by_role("button", name="Save the form").dblclick()
    expect(page.get_by_role("rowheader", name="<b>Form 7")).to_have_count(1)


def test_a_drawn_form_is_read_and_a_cards_boxes_are_moved(live_store, page, tmp_path):
    problems = browsing.watch(page)
    live_store.run("agency", "create", agency := secrets.token_hex(6))
    browsing.sign_in(page, live_store, "agency_admin", agency)
    (blank := tmp_path / "blank.jpg").write_bytes(plain_card(layout=OTHER_FORM, empty=frozenset(range(1, 15))).jpeg)
    draw_form(page, blank)

    with transaction() as session:
        agency_id = session.scalar(select(Agency.id).where(Agency.name == agency))
    scan = tmp_path / "scan.pdf"
    scan.write_bytes(bound("PDF", opened(plain_card(layout=OTHER_FORM)).rotate(180), opened(back()), quality=90))
    arguments = ["submit", str(scan), "--out", str(tmp_path / "out"), "--transactions", "--type-14", "--overlays"]
    run = CliRunner().invoke(
        app, arguments, env={"SLAPLINE_URL": live_store.url, "SLAPLINE_TOKEN": site.new_token(agency_id)}
    )
    assert run.exit_code == 0, run.output
    assert json.loads((tmp_path / "out/passed_over.jsonl").read_text())["page"] == 1
    [written] = (tmp_path / "out/transactions").iterdir()
    assert [each.code for each in read_file(written.read_bytes())[0].impressions] == list(range(1, 15))

    with transaction() as session:
        batch = session.scalar(select(Batch).where(Batch.agency_id == agency_id))
        [tenprint] = tenprints.of_batch(session, batch.id, None, 1)
    before = {slap.impression.code: slap for slap in slaps_of(batch)}
    page.goto(f"{live_store.url}/tenprints/{tenprint.id}")
    page.get_by_role("link", name="Card's boxes").click()
    expect(page.locator("#board g")).to_have_count(14)
    page.get_by_label("Box", exact=True).select_option("13")
    left, top = (float(page.get_by_label(side, exact=True).input_value()) for side in ("Left", "Top"))
    drag(page, (left + 1, top + 1), (left + 1, top + 0.8))
    page.get_by_role("button", name="Save the boxes").click()
    expect(page.get_by_role("heading", name=f"Tenprint {tenprint.id}")).to_be_visible()
    wait_for(lambda: progress_of(batch).finished)

    after = {slap.impression.code: slap for slap in slaps_of(batch)}
    assert [code for code in after if after[code].id != before[code].id] == [13]
    # The scan is upside down, so a box that moves up the card moves down the page.
    assert after[13].impression.region["cy"] - before[13].impression.region["cy"] == pytest.approx(60, abs=6)
    assert [finger.position for finger in after[13].fingers] == [2, 3, 4, 5]
    picture, _ = decode_image(page.request.get(f"{live_store.url}/api/v1/tenprints/{tenprint.id}/card/image").body())
    head = picture[-len(picture) // 6 :].astype(int)
    assert np.abs(np.diff(head)).max() < 15
    assert problems == []


def test_the_editor_leads_to_the_boxes_of_a_card_in_doubt(live_store, page, tmp_path):
    live_store.run("agency", "create", agency := secrets.token_hex(6))
    browsing.sign_in(page, live_store, "examiner", agency)
    opened(plain_card()).crop((0, 0, 2400, 2280)).save(cut_short := tmp_path / "card.png")
    page.get_by_role("link", name="Upload", exact=True).click()
    page.locator("#files").set_input_files(cut_short)
    expect(page.get_by_role("region", name="Progress")).to_contain_text("Finished")
    page.get_by_role("link", name="Review", exact=True).click()
    page.get_by_role("link", name="Start reviewing").click()
    page.get_by_role("link", name="Card's boxes").click()
    expect(page.get_by_text("The scan cuts off a part of the card's boxes.")).to_be_visible()
    expect(page.locator("#board g")).to_have_count(14)

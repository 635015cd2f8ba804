"""Retakes the guides' pictures, from a fresh instance and synthetic slaps: `python -m docs.screenshots`."""

import io
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

from slapline.fingers import Hand
from slapline.formats.images import encode_image
from slapline.synthesis.slap import draw_slap
from tests.instances import Instance
from tests.web.browsing import launch, set_password

IMAGES = Path(__file__).parent / "images"
AGENCY = "Fingerprint bureau"
# Seed, hand, angle and capture.
SLAPS = [
    (108, Hand.RIGHT, 0, "livescan"),
    (103, Hand.LEFT, 20, "livescan"),
    (129, Hand.THUMBS, 0, "livescan"),
    (137, Hand.LEFT, 0, "ink"),
    (127, Hand.LEFT, 0, "livescan"),
    (102, Hand.RIGHT, -65, "livescan"),
    (138, Hand.RIGHT, 0, "ink"),
    (121, Hand.LEFT, 165, "livescan"),
]


def shoot(page: Page, name: str, *, exact: bool = False) -> None:
    """A palette makes the file a third of the size, but tints greys."""
    page.mouse.move(0, 0)
    page.wait_for_load_state("networkidle")
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    if not exact:
        picture = picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2, dither=Image.Dither.NONE)
    picture.save(IMAGES / f"{name}.png", optimize=True)


def write_slaps(folder: Path) -> None:
    folder.mkdir()
    for number, (seed, hand, angle, capture) in enumerate(SLAPS, 41):
        pixels = draw_slap(seed, plain=True, hand=hand, angle=angle, capture=capture).slap.pixels
        (folder / f"{number:04}.png").write_bytes(encode_image(pixels, 500))


def agency_guide(page: Page, folder: Path) -> None:
    page.get_by_role("link", name="Upload", exact=True).click()
    page.get_by_label("Batch name").fill("Monday's enrolments")
    shoot(page, "upload")
    page.locator("#folder").set_input_files(folder)
    expect(page.locator(".tile:has(polygon)")).to_have_count(len(SLAPS), timeout=120_000)
    page.reload()
    shoot(page, "gallery", exact=True)
    page.locator(".tile").nth(1).click()
    shoot(page, "slap")


def other_guides(page: Page, folder: Path) -> None:
    """Slaps that are not plain, of which some go to review."""
    folder.mkdir()
    for seed in range(100, 136):
        pixels = draw_slap(seed, hand=(Hand.RIGHT, Hand.LEFT)[seed % 2], angle=seed % 7 * 6 - 18).slap.pixels
        (folder / f"{seed:04}.png").write_bytes(encode_image(pixels, 500))
    page.get_by_role("link", name="Upload", exact=True).click()
    page.get_by_label("Batch name").fill("Archive, box 12")
    page.locator("#folder").set_input_files(folder)
    expect(page.locator(".tile:has(polygon)")).to_have_count(36, timeout=120_000)
    page.get_by_role("link", name="Export", exact=True).click()
    page.get_by_role("button", name="Make the export").click()
    expect(page.get_by_role("link", name="Download")).to_be_visible(timeout=120_000)
    page.set_viewport_size({"width": 1366, "height": 768})
    for link, name in (("Dashboard", "dashboard"), ("Review", "review-queue")):
        page.get_by_role("link", name=link, exact=True).click()
        shoot(page, name)
    page.get_by_role("link", name="Start reviewing").click()
    while "0101" not in (shown := page.locator("#source:not(:empty)").inner_text()):
        page.keyboard.press("p")
        expect(page.locator("#source")).not_to_have_text(shown)
    page.keyboard.press("2")
    shoot(page, "editor")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, Instance(scratch, "--workers", "1") as instance:
        write_slaps(folder := Path(scratch, "monday"))
        instance.run("agency", "create", AGENCY)
        link = instance.run("user", "create", "supervisor", "--agency", AGENCY, "--role", "platform_admin")
        with sync_playwright() as playwright:
            page = launch(playwright).new_page(viewport={"width": 1366, "height": 880})
            set_password(page, link)
            agency_guide(page, folder)
            other_guides(page, Path(scratch, "box-12"))


if __name__ == "__main__":
    main()

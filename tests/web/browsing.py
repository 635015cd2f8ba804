"""Chromium against a running platform."""

import os
import secrets
import shutil

from playwright.sync_api import expect

from tests.web.site import PASSWORD


def launch(playwright):
    program = os.environ.get("SLAPLINE_TEST_BROWSER") or shutil.which("chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    # No host name resolves, so neither a page nor the browser itself can call another site.
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    return playwright.chromium.launch(executable_path=program, args=[*quiet, offline, "--disable-gpu"])


def drop(page, *paths):
    """As from a file manager. Playwright's own `set_input_files` would bypass the drop handler."""
    chromium = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        chromium.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 300, "data": data})


def watch(page):
    """A list that fills with the page's script errors and with whatever its security policy blocks."""
    problems = []
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
    return problems


def set_password(page, link):
    page.goto(link)
    page.get_by_label("New password").fill(PASSWORD)
    page.get_by_label("The same again").fill(PASSWORD)
    page.get_by_role("button", name="Set password").click()
    expect(page.get_by_text("Your password is set")).to_be_visible()


def sign_in(page, instance, role="uploader", agency=None):
    """As a new user, of a new agency unless one is named. Gives the user's name."""
    name = secrets.token_hex(6)
    if agency is None:
        instance.run("agency", "create", agency := name)
    set_password(page, instance.run("user", "create", name, "--agency", agency, "--role", role))
    return name

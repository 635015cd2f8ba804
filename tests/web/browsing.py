"""Chromium against a running platform."""

import secrets

from playwright.sync_api import expect

from tests.web.site import PASSWORD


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

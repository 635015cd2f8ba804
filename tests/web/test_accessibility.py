"""Every page, full and empty: axe finds nothing, no script fails, and it fits a laptop and a phone."""

import threading

import pytest
from axe_playwright_python.sync_playwright import Axe
from werkzeug.serving import make_server

from tests.web.browsing import watch
from tests.web.walk import areas

PAGES = {
    key: route
    for area in areas()
    for key, route in area.ROUTES.items()
    if key.startswith("GET ") and not key.startswith(("GET /api/", "GET /static/"))
}


@pytest.fixture(scope="module")
def url(world):
    server = make_server("127.0.0.1", 0, world.app, threaded=True)
    threading.Thread(target=server.serve_forever).start()
    yield f"http://127.0.0.1:{server.port}"
    server.shutdown()


@pytest.fixture(scope="module")
def tab(browser):
    page = browser.new_page()
    page.set_default_timeout(60_000)
    yield page, watch(page)
    page.close()


def faults(tab, url, client, path):
    page, problems = tab
    cookie = client.get_cookie(client.application.config["SESSION_COOKIE_NAME"])
    page.context.add_cookies([{"name": cookie.key, "value": cookie.value, "url": url}])
    problems.clear()
    page.goto(url + path)
    if page.locator("#crops").count():  # The editor fetches its slap after the page has loaded.
        page.wait_for_load_state("networkidle")
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 720})
        if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            problems.append(f"the page is wider than {width} px")
    violations = Axe().run(page).response["violations"]
    return problems + [f"{each['id']}: {node['html']}" for each in violations for node in each["nodes"]]


@pytest.mark.parametrize("key", PAGES)
def test_page(world, tab, url, key):
    route, rule = PAGES[key], key.removeprefix("GET ")
    path = route.path(rule, world.values[key])
    full, empty = world.members["platform_admin"], world.strangers[route.role or "uploader"]
    answer = full.get(path, buffered=True)
    if answer.mimetype != "text/html" or answer.location:
        pytest.skip("not a page")
    assert faults(tab, url, full, path) == []
    if route.role not in (None, "platform_admin") and "<" not in rule:
        assert faults(tab, url, empty, rule) == []


def test_the_error_page(world, tab, url):
    assert faults(tab, url, world.strangers["uploader"], f"/batches/{world.batch.id}") == []

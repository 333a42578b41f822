"""A real Chromium for the tests of both pages. Import the fixtures that a module uses."""

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 120_000
QUIET = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
DESKTOP = {"viewport": {"width": 1440, "height": 900}}
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}


# One for each module: while Playwright runs, no asyncio test can.
@pytest.fixture(scope="module")
def browser(program):
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        yield browser
        browser.close()


def _page(browser, device):
    with browser.new_context(**device) as context:
        context.set_default_timeout(PATIENCE_MS)
        yield context.new_page()


@pytest.fixture
def desktop(browser):
    yield from _page(browser, DESKTOP)


@pytest.fixture
def phone(browser):
    yield from _page(browser, PHONE)


def swipe(page, locator, right=0, up=150):
    """Drag a finger from the middle of an element. Return how far the page scrolled down."""
    locator.scroll_into_view_if_needed()
    box, before = locator.bounding_box(), page.evaluate("scrollY")
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    session = page.context.new_cdp_session(page)
    for step in range(11):
        finger = {"x": x + right * step / 10, "y": y - up * step / 10}
        kind = "touchMove" if step else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [finger]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.evaluate("scrollY") - before


def wait_until(page, condition):
    """Return the condition's first true value.

    Playwright's own wait_for_function needs eval, which both pages' policies forbid.
    """
    for _ in range(PATIENCE_MS // 100):
        if value := condition():
            return value
        page.wait_for_timeout(100)
    pytest.fail("the page never came to this")

"""Headless Chromium that can reach nothing but loopback."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.edge.outputs.rooms import program

PHONE = {"size": (390, 844), "has_touch": True, "is_mobile": True}

_FLAGS = (
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-quic",
    "--disable-gpu",
)


@contextmanager
def chromium():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_FLAGS)
        yield browser
        browser.close()


def new_page(browser, width, height, scale=1, **options):
    size = {"width": width, "height": height}
    page = browser.new_page(viewport=size, device_scale_factor=scale, **options)
    page.set_default_timeout(90_000)
    return page


@contextmanager
def browser_page(width=900, height=600, scale=1):
    with chromium() as browser:
        yield new_page(browser, width, height, scale)


def shown(page, block, text):
    """Wait for `text` in the element whose id is `block`."""
    page.locator(f"#{block}", has_text=text).wait_for(state="attached")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def drawn(page):
    """Wait for the page to draw what has happened so far, and again if that resized a pane."""
    for _ in range(3):
        page.evaluate("new Promise(done => requestAnimationFrame(done))")


def seek(page, time_s):
    """Type a time into the viewer, key by key."""
    box = page.get_by_label("Time", exact=True)
    box.focus()
    box.select_text()
    box.press_sequentially(str(time_s))
    box.press("Enter")


def boxes(locator):
    return locator.evaluate_all("nodes => nodes.map(node => node.getBoundingClientRect().toJSON())")

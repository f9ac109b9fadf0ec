"""Headless Chromium that can reach nothing but loopback."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.edge.outputs.rooms import program

_FLAGS = (
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-quic",
    "--enable-unsafe-swiftshader",
)
# With no GPU, drawing at the screen's rate would take every core.
_FEW_FRAMES = """
window.requestAnimationFrame = draw => setTimeout(() => draw(performance.now()), PAUSE_MS);
window.cancelAnimationFrame = clearTimeout;
"""


@contextmanager
def browser_page(width=900, height=600, scale=1, pause_ms=500):
    chromium = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_FLAGS)
        size = {"width": width, "height": height}
        page = browser.new_page(viewport=size, device_scale_factor=scale)
        page.set_default_timeout(240_000)
        page.add_init_script(_FEW_FRAMES.replace("PAUSE_MS", str(pause_ms)))
        yield page
        browser.close()


def shown(page, block, text):
    """Wait for `text` in the panel's block."""
    page.locator(f"#{block}", has_text=text).wait_for()


def seek(page, time_s):
    """While it plays, the box would be overwritten as we type."""
    page.get_by_role("button", name="Previous").dispatch_event("click")
    page.get_by_role("button", name="Play").wait_for()
    page.locator("input.mantine-NumberInput-input:visible").fill(str(time_s))


def dismiss_notices(page):
    """Such as the one that says that there is no GPU."""
    page.add_style_tag(content=".mantine-Notifications-root {display: none}")

from contextlib import ExitStack, closing

import pytest

from milliflow.outputs.view.server import PageServer, Site


@pytest.fixture
def serve():
    """`serve(run, editor=None, port=0)` gives a server that lasts for the test."""
    with ExitStack() as stack:
        yield lambda run, editor=None, port=0: stack.enter_context(
            closing(PageServer(port, Site(run, editor)))
        )


@pytest.fixture(scope="module")
def browser():
    from tests.edge.outputs.browser import chromium  # A device's Python has no Playwright.

    with chromium() as opened:
        yield opened


@pytest.fixture
def visit(browser):
    """`visit(url)` opens a page, which must raise no error and load nothing from elsewhere."""
    from tests.edge.outputs.browser import new_page

    pages, problems = [], []

    def open_page(url, size=(1200, 760), **options):
        page = new_page(browser, *size, **options)
        pages.append(page)
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda line: "Security Policy" in line.text and problems.append(line))
        page.on("request", lambda sent: sent.url.startswith(url) or problems.append(sent.url))
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        page.context.close()
    assert not problems

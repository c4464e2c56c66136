"""Read the report's and the app's pages in a browser, and serve the app on loopback."""

import socket
from contextlib import contextmanager

from wardcast.orchestration.access import get_base_url
from wardcast.web.server import serve_in_thread

VIEWPORTS = {"desktop": (1280, 800), "phone": (390, 844)}
# Finds text that overflows the viewport or its cell, and cells with no visible header.
FIND_CLIPPED_TEXT = """() => [...document.querySelectorAll("tbody :is(th, td), p, h2, li, select")]
    .filter((cell) => cell.checkVisibility() && cell.textContent)
    .filter((cell) => cell.getBoundingClientRect().right > innerWidth
        || (cell.tagName !== "SELECT" && cell.scrollWidth > cell.clientWidth + 1)
        || (cell.tagName === "TD" && cell.closest("table").tHead.offsetHeight <= 1
            && getComputedStyle(cell, "::before").content === "none"))
    .map((cell) => cell.textContent)"""
READ_ROWS = """(table) => [...table.tBodies[0].rows].map((row) => Object.fromEntries(
    [...row.cells].map((cell) => [cell.dataset.header, cell.innerText]
        .map((text) => text.replace(/\\s+/g, " ").trim()))))"""


@contextmanager
def serve_on_loopback(app):
    """Yield the URL at which `app` is served, on a free port."""
    listener = socket.create_server(("127.0.0.1", 0))
    with listener, serve_in_thread(app, listener):
        yield get_base_url(listener)


def wait_until_drawn(page):
    # A change of the hash is handled in a later task.
    page.evaluate("new Promise((resolve) => setTimeout(resolve, 20))")
    page.wait_for_selector("body[aria-busy=false]:not(:has([aria-busy=true]))")


def open_page(page, url):
    page.goto(url)
    wait_until_drawn(page)


def read_text(page, selector):
    return " ".join(page.inner_text(selector).split())


def read_rows(page, selector):
    return page.locator(selector).evaluate(READ_ROWS)


def read_traces(page, selector):
    script = "chart => Object.fromEntries(chart.data.map(trace => [trace.name, trace]))"
    return page.locator(selector).evaluate(script)

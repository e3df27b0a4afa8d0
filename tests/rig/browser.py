"""The system's Chromium, under Playwright."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

from tests.rig.fleet import TOKEN


@contextlib.contextmanager
def chromium():
    # The whole browser takes over a second of CPU for each test's window.
    names = "chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"
    path = next(filter(None, map(shutil.which, names)), None)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as browser:
        yield browser


@contextlib.contextmanager
def logged_in(browser, address):
    """A page. Chromium logs each refusal as an error, so a test names the statuses that it expects."""
    with browser.new_context(base_url=address, permissions=["clipboard-read", "clipboard-write"]) as context:
        page, errors, addresses = context.new_page(), [], []
        page.refusals = []
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: addresses.append(request.url))
        page.goto(f"/login#token={TOKEN}")
        page.wait_for_url("/")
        yield page
    assert all(any(f"status of {status}" in error for status in page.refusals) for error in errors), errors
    assert all(requested.startswith((address, "file:")) for requested in addresses)

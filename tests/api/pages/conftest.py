"""The dashboard in real Chromium."""

import json

import pytest
from playwright.sync_api import expect

from tests.rig.browser import chromium
from tests.rig.fleet import TOKEN, Fleet
from tests.rig.repositories import GitHost

expect.set_options(timeout=90_000)


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def server(index, home, tmp_path_factory):
    """One for all of these tests, since starting it takes longer than most of them."""
    folder = tmp_path_factory.mktemp("dashboard")
    settings = {"home": home, "index_url": index.simple, "database_url": f"sqlite:///{folder}/db"}
    settings |= {"github_secret": "secret", "data_sets": json.dumps({"digits": str(folder / "digits")})}
    with GitHost(folder / "host") as host, Fleet(folder, git_host_url=host.url, **settings) as fleet:
        fleet.serve()
        yield fleet


@pytest.fixture
def fleet(server, machine):
    """Left empty after each test. `machine` shares its database."""
    machine.values["database_url"] = server.settings["database_url"]
    yield server
    for kind in ("watches", "bisections"):
        while items := server.items(kind):
            for item in items:
                server.http.delete(f"/api/v1/{kind}/{item['id']}").raise_for_status()


@pytest.fixture
def page(browser, fleet):
    """Logged in. Chromium logs each refusal as an error, so a test names the statuses that it expects."""
    with browser.new_context(base_url=fleet.url, permissions=["clipboard-read", "clipboard-write"]) as context:
        page, errors, addresses = context.new_page(), [], []
        page.refusals = []
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: addresses.append(request.url))
        page.goto(f"/login#token={TOKEN}")
        page.wait_for_url("/")
        yield page
    assert [error for error in errors if not any(f"status of {status}" in error for status in page.refusals)] == []
    assert all(address.startswith((fleet.url, "file:")) for address in addresses)

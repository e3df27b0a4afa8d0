"""The dashboard in real Chromium."""

import json

import pytest
from playwright.sync_api import expect

from tests.rig.browser import chromium, logged_in
from tests.rig.fleet import Fleet
from tests.rig.repositories import GitHost
from tests.rig.watching import Chat, SimulatedServer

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
    with logged_in(browser, fleet.url) as page:
        yield page


@pytest.fixture
def chat():
    with Chat() as chat:
        yield chat


@pytest.fixture
def made_up(machine, own_index, chat):
    """A server with made-up runs, whose default destination is `chat`."""
    return SimulatedServer(machine, own_index, destinations={"default": chat.address})


@pytest.fixture
def tab(browser, made_up):
    with made_up.listening() as address, logged_in(browser, address) as page:
        page.on("dialog", lambda dialog: dialog.accept())
        yield page

"""A server for tests of watches."""

from fastapi.testclient import TestClient

from api.app import create_app
from bisector.index.client import Index
from bisector.store.database import Database
from bisector.watches.scheduler import Scheduler
from tests.rig.fleet import TOKEN
from workers.worker import Worker

WATCH = {"repro": "import toy\nassert not toy.BAD", "package": "toy", "good": "1.0", "repository": "team/toy"}


class Server:
    """The API, its chores and a worker in this process, moved on by hand."""

    def __init__(self, machine, index, **settings):
        self.index, self.day = index, 0
        index.publish("toy", "1.0", "BAD = 0")
        machine.values |= {"index_url": index.simple, "github_secret": "secret", "poll_seconds": 0.001}
        machine.values |= {"home": machine.folder / "home", "destinations": {"default": f"webhook+{index.url}#s"}}
        machine.values |= settings
        self.db = Database(machine.settings)
        self.http = TestClient(create_app(self.db, TOKEN), headers={"Authorization": f"Bearer {TOKEN}"})

    def items(self, path):
        return self.http.get(f"/api/v1/{path}").json()["items"]

    def watch(self, **changes):
        return self.http.post("/api/v1/watches", json=WATCH | changes).raise_for_status().json()["id"]

    def publish(self, version, bad):
        self.day += 1
        self.index.publish("toy", version, f"BAD = {bad}", day=self.day)

    def release(self, versions):
        """Publish, let everything settle, and give the checks and the news."""
        for version, bad in versions.items():
            self.publish(version, bad)
        worker = Worker(self.db, ["cpu"], 1)
        while True:
            Scheduler(self.db, Index(self.db.settings))()
            if not sum(1 for _ in iter(worker.run_next, False)):
                checks = {check["release"]: check["status"] for check in self.items("watches")[0]["checks"]}
                return checks, self.news()

    def news(self):
        return [sending["title"] for sending in reversed(self.items("notifications"))]

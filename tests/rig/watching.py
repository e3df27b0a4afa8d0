"""A server in this process, for tests of watches and reports. Nothing happens in it until it is told to."""

import contextlib
import json
import socket
import threading

import uvicorn
from fastapi.testclient import TestClient
from sqlmodel import select, update

from api.app import create_app
from bisector import codec
from bisector.index.client import Index
from bisector.spec import Spec
from bisector.store.database import Database
from bisector.store.tables import OutboxRow
from bisector.watches import outbox, saved
from bisector.watches.scheduler import Scheduler
from tests.rig.fleet import TOKEN
from tests.rig.loopback import Loopback, until
from tests.rig.simulated_node import SimulatedNode
from workers.worker import Worker

WATCH = {"repro": "import toy\nassert not toy.BAD", "package": "toy", "good": "1.0", "repository": "team/toy"}


class Chat(Loopback):
    """A webhook's receiver. It keeps what it is sent, unless `status` is an error."""

    def __init__(self):
        super().__init__()
        self.status, self.notices, self.address = 200, [], f"webhook+{self.url}#s"

    def answer(self, request):
        if self.status == 200:
            self.notices.append(json.loads(request.body))
        return self.status, {}, {}


class Server:
    """The API, its chores and a real worker."""

    def __init__(self, machine, index, **settings):
        self.index, self.day = index, 0
        index.publish("toy", "1.0", "BAD = 0")
        machine.values |= {"index_url": index.simple, "github_secret": "secret", "poll_seconds": 0.001}
        machine.values |= {"home": machine.folder / "home", "destinations": {"default": f"webhook+{index.url}#s"}}
        machine.values |= settings
        self.db = Database(machine.settings)
        self.app = create_app(self.db, TOKEN)
        self.http = TestClient(self.app, headers={"Authorization": f"Bearer {TOKEN}"})

    def _worker(self):
        return Worker(self.db, ["cpu"], 1)

    def items(self, path):
        return self.http.get(f"/api/v1/{path}").json()["items"]

    def post(self, path, **body):
        return self.http.post(f"/api/v1/{path}", json=body).raise_for_status().json()

    def watch(self, **changes):
        return self.post("watches", **WATCH | changes)["id"]

    def edit(self, watch, **changes):
        return self.http.patch(f"/api/v1/watches/{watch}", json=changes).raise_for_status().json()

    def spec_of(self, watch):
        with self.db.transaction() as session:
            return codec.decode(Spec, saved.get(session, watch).spec)

    def bisect(self, **changes):
        """To its end. Gives its JSON."""
        bisection = self.post("bisections", **WATCH | {"repository": None} | changes)["id"]
        self.settle()
        return self.http.get(f"/api/v1/bisections/{bisection}").json()

    def publish(self, version, bad):
        self.day += 1
        self.index.publish("toy", version, f"BAD = {bad}", day=self.day)

    def settle(self):
        worker, index = self._worker(), Index(self.db.settings)
        while True:
            Scheduler(self.db, index)()
            if not sum(1 for _ in iter(worker.run_next, False)):
                return

    def release(self, versions):
        """Publish, let everything settle, and give the first watch's checks and the news."""
        for version, bad in versions.items():
            self.publish(version, bad)
        self.settle()
        return {check["release"]: check["status"] for check in self.items("watches")[0]["checks"]}, self.news()

    def news(self):
        return [sending["title"] for sending in reversed(self.items("notifications"))]

    def send(self):
        """Try the notifications that wait, without their pauses."""
        with self.db.transaction() as session:
            session.exec(update(OutboxRow).values(not_before=0))
            waiting = session.exec(select(OutboxRow.id).where(OutboxRow.status == "waiting")).all()
        for _ in waiting:
            outbox.send_next(self.db)

    @contextlib.contextmanager
    def listening(self):
        """For a browser. Gives its address."""
        server = uvicorn.Server(uvicorn.Config(self.app, lifespan="off", log_config=None, timeout_graceful_shutdown=0))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            until(lambda: server.started)
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                server.should_exit = True
                thread.join()


class SimulatedServer(Server):
    """With runs that are made up: a release is published with its faults, by their names in `simulated_node`."""

    def __init__(self, machine, index, noise_seed=0, new_streams=False, **settings):
        super().__init__(machine, index, **settings)
        self.node = SimulatedNode(self.db, noise_seed, new_streams)

    def _worker(self):
        return self.node

    def publish(self, version, bad):
        # As with the real repro, a BAD of 1 is a crash.
        self.node.faults[version] = frozenset(["crash"] if bad == 1 else [bad] if isinstance(bad, str) else bad or ())
        super().publish(version, 0)

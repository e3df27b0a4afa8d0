"""`bisector serve` and `bisector worker` as real processes, each with a home of its own."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import psutil

from tests.rig.forked import Forked
from tests.rig.loopback import free_port, until

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "bisector"]
TOKEN = "operator-token"
# Nothing under test may reach beyond its own index.
OFFLINE = {"torch_index_url": "off", "git_host_url": "off", "python_downloads": "false"}


def variables(**settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("BISECTOR_", "GITHUB_"))}
    chosen = {f"BISECTOR_{name.upper()}": str(value) for name, value in (OFFLINE | settings).items() if value}
    return inherited | {"PYTHONPATH": str(ROOT)} | chosen


def processes_under(folder):
    """Those whose command names something in the folder: sandboxes, repros and uv."""
    found = []
    for process in psutil.process_iter(["cmdline", "status"]):
        if str(folder) in " ".join(process.info["cmdline"] or ()) and process.info["status"] != psutil.STATUS_ZOMBIE:
            found.append(process)
    return found


class Fleet:
    def __init__(self, folder, forks=True, **settings):
        """Unless it `forks`, each process starts from nothing, as a measurement of its memory needs."""
        self._forks = forks
        self.folder, self.settings = Path(folder), {"token": TOKEN} | settings
        self._port, self._processes = free_port(), []
        self.url = f"http://127.0.0.1:{self._port}"
        self.http = httpx.Client(base_url=self.url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=120)

    def _start(self, name, arguments, settings, prefix=()):
        environment = variables(**{"home": self.folder / name, "node_name": name} | self.settings | settings)
        with (path := self.folder / f"{name}.log").open("a") as log:
            if self._forks and not prefix:
                process = Forked(arguments, environment, Path.cwd(), path, path)
            else:
                process = subprocess.Popen([*prefix, *COMMAND, *arguments], env=environment, stdout=log, stderr=log)
        self._processes.append(process)
        return process

    def _await(self, process, name, condition):
        def ready():
            assert process.poll() is None, (self.folder / f"{name}.log").read_text()
            with contextlib.suppress(httpx.TransportError):
                return condition()

        until(ready)
        return process

    def serve(self, **settings):
        process = self._start("api", ["serve", "--port", str(self._port)], settings)
        return self._await(process, "api", lambda: self.http.get("/healthz").is_success)

    def worker(self, name, device="cpu", prefix=(), **settings):
        process = self._start(name, ["worker", "--device", device], settings, prefix)
        return self._await(process, name, lambda: name in [each["node"]["name"] for each in self.items("workers")])

    def get(self, path):
        return self.http.get(f"/api/v1/{path}").raise_for_status().json()

    def items(self, path):
        return self.get(path)["items"]

    def submit(self, repro, **options):
        body = {"repro": repro, "package": "toy", "good": "1.0.0", "bad": "1.3.2", "audit": 0, "explain": False}
        response = self.http.post("/api/v1/bisections", json=body | options)
        assert response.is_success, response.text
        return response.json()["id"]

    def finished(self, bisection, seconds=180):
        def over():
            response = self.http.get(f"/api/v1/bisections/{bisection}")
            return response.is_success and response.json()["state"] in ("done", "cancelled") and response.json()

        return until(over, seconds)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.send_signal(signal.SIGCONT)
            process.terminate()
        for process in self._processes:
            try:
                process.wait(30)
            finally:
                process.kill()
        self.http.close()

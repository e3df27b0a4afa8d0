"""Putting the API and the drivers together into a server or a worker."""

import contextlib
import ctypes
import os
import platform
import secrets
import signal
import socket
import sys
from collections.abc import Sequence

from bisector import periodic
from bisector.errors import InputError, MachineError
from bisector.settings import Settings, make_private
from bisector.store.database import Database
from cli import logs
from workers import pool
from workers.execution import devices, sandbox
from workers.worker import Worker

_M_MMAP_THRESHOLD = -3


def _worker(db: Database, kinds: Sequence[str]) -> Worker:
    settings = db.settings
    if (warning := sandbox.warning(settings)) and not settings.allow_weak_sandbox:
        raise MachineError(f"{warning} To run other people's code anyway, set BISECTOR_ALLOW_WEAK_SANDBOX=1.")
    cards = devices.find_cards() if "gpu" in kinds else []
    if kinds == ["gpu"] and not cards:
        raise MachineError(f"--device gpu needs a card, and nvidia-smi shows {devices.describe(cards)}.")
    # Training uses several threads, so a CPU slot gets a few cores.
    cpu_slots = max(1, len(os.sched_getaffinity(0)) // 4) if "cpu" in kinds else 0
    return Worker(db, kinds, settings.slots or max(cpu_slots, len(cards)))


def _generated_token(settings: Settings) -> str:
    path = settings.folder() / "token"
    path.touch(0o600)
    make_private(path)
    if not path.read_text().strip():
        path.write_text(f"bis_{secrets.token_urlsafe(32)}\n")
    return path.read_text().strip()


def serve(db: Database, host: str, port: int) -> None:
    import uvicorn

    from api.app import create_app

    if platform.libc_ver()[0] == "glibc":
        # Left to itself, glibc keeps the freed files of a repro in the arena of whichever thread read them.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**20)
    settings = db.settings
    token = settings.token or _generated_token(settings)
    app = create_app(db, token)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise MachineError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with contextlib.ExitStack() as running:
        if settings.broker_url:
            from workers import celery_app

            db.on_queued = celery_app.publisher(celery_app.make_app(settings))
        else:
            worker = _worker(db, ["cpu", "gpu"])
            worker.register()
            running.callback(worker.unregister)
            running.enter_context(periodic.repeating(min(2.0, settings.lease_seconds / 3), worker.register))
            running.enter_context(pool.running(worker))
        shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        address = settings.public_url or f"http://{shown}:{listener.getsockname()[1]}"
        # A fragment is never sent to the server, so the token stays out of access logs.
        print(f"Bisector is at {address}" if settings.token else f"Log in: {address}/login#token={token}", flush=True)
        logs.configure()
        # uvicorn raises the signal again once it has stopped; that must unwind this block, not kill the process.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: sys.exit(0))
        uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=2)).run(
            [listener]
        )


def work(db: Database, device: str) -> None:
    from workers import celery_app

    if not db.settings.broker_url:
        raise InputError(
            "A worker needs BISECTOR_BROKER_URL and the server's BISECTOR_DATABASE_URL. On one machine, "
            "`bisector serve` runs trials itself."
        )
    logs.configure()
    celery_app.serve(_worker(db, [device]))

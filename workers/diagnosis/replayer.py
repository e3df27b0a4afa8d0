"""Keeps a replay server running in each of two environments, since importing torch takes as long as 1,000 calls."""

import contextlib
import json
import os
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from io import FileIO
from pathlib import Path

from bisector.traces.comparing import BOTH, Replay, Side
from bisector.traces.outcomes import Head, Outcome, read_outcome
from bisector.traces.source import Program
from workers.diagnosis.bench import Bench, Place, ending
from workers.execution import devices, sandbox
from workers.execution.processes import Exit, run_confined
from workers.execution.scratch import scratch
from workers.execution.task import UntestableError
from workers.execution.venv import PROBE

_CALL_SECONDS = 60
_ALL_SECONDS = 600
_NOTHING = Program(forward=["out = None"])


class _Server:
    """`requests` is a folder that it can read, and not write to."""

    def __init__(self, bench: Bench, place: Place, requests: Path, pipe: FileIO, threads: ThreadPoolExecutor) -> None:
        self._bench, self._place, self._requests, self._pipe, self._threads = bench, place, requests, pipe, threads
        self._running: Future[Exit] | None = None
        self._answer, self._has_news, self._stop = bytearray(), threading.Event(), threading.Event()

    def _serve(self) -> Exit:
        def listen(chunk: bytes, stderr: bool) -> None:
            if not stderr:
                self._answer += chunk
                self._has_news.set()

        bench, venv, settings = self._bench, self._place.venv, self._bench.tools.settings
        command = [str(venv.python), str(PROBE / "replay_server.py"), str(self._requests)]
        with scratch(settings) as folder:
            jail = devices.with_cards(venv.jail(folder), self._place.cards)
            # Two servers take turns, and the idle threads of one must not spin while the other works.
            variables = {**jail.variables, "OMP_WAIT_POLICY": "PASSIVE"}
            jail = replace(jail, variables=variables, readable=[*jail.readable, self._requests])
            limits = bench.limits(2 * _ALL_SECONDS)
            return run_confined(command, jail, sandbox.level(settings), bench.task, listen, limits, self._stop.is_set)

    def send(self, program: Program) -> None:
        if self._running is None:
            # A server that died may have left its request in the pipe.
            self._pipe.read()
            self._stop.clear()
            self._running = self._threads.submit(self._serve)
        phases = {name: "\n".join(getattr(program, name)) for name in ("setup", "forward", "backward")}
        facts = {"inputs": program.inputs, "generated": program.generated, "sizes": list(map(len, program.values))}
        (self._requests / "program").write_text(json.dumps(phases | facts))
        (self._requests / "values").write_bytes(b"".join(program.values))
        self._answer = bytearray()
        self._pipe.write(b"r")

    def receive(self) -> Outcome:
        assert self._running
        deadline = time.monotonic() + _CALL_SECONDS
        while (outcome := read_outcome(self._answer)) is None:
            if self._running.done() or time.monotonic() > deadline:
                why = ending(self.end())
                # A limit says as much of the machine as of torch, so the call counts as not made.
                phase = "forward" if why.startswith("SIG") and why != "SIGKILL" else "setup"
                return Outcome(Head(phase, why), died=True)  # type: ignore[arg-type]
            self._has_news.wait(0.05)
            self._has_news.clear()
        return outcome

    def end(self) -> Exit:
        self._stop.set()
        running, self._running = self._running, None
        return running.result() if running else Exit(0, 0)


@contextlib.contextmanager
def _server(bench: Bench, place: Place) -> Iterator[_Server]:
    with scratch(bench.tools.settings) as requests, ThreadPoolExecutor(1) as threads:
        os.mkfifo(requests / "requests")
        with FileIO(os.open(requests / "requests", os.O_RDWR | os.O_NONBLOCK), "r+") as pipe:
            server = _Server(bench, place, requests, pipe, threads)
            try:
                yield server
            finally:
                server.end()


@contextlib.contextmanager
def replaying(bench: Bench, good: Place, bad: Place) -> Iterator[Replay]:
    with _server(bench, good) as good_server, _server(bench, bad) as bad_server:
        servers, deadline = dict(zip(BOTH, (good_server, bad_server), strict=True)), time.monotonic() + _ALL_SECONDS

        def replay(program: Program, sides: Sequence[Side]) -> list[Outcome]:
            if time.monotonic() > deadline:
                raise TimeoutError
            for side in sides:
                servers[side].send(program)
            return [servers[side].receive() for side in sides]

        if errors := [outcome.head.error for outcome in replay(_NOTHING, BOTH) if outcome.head.error]:
            raise UntestableError(f"torch does not start by itself ({errors[0]})")
        yield replay

"""Bisections in this machine's database, run by this process."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Literal

from bisector.errors import InputError, MachineError
from bisector.index.client import Index
from bisector.report import assemble, documents
from bisector.report.schemas import Bisection, Page, Report, TrialSummary
from bisector.repro import intake
from bisector.repro.forms import Given
from bisector.settings import Settings
from bisector.spec import Options
from bisector.store import bisections, results
from bisector.store.database import Database

_MOST_SIDE_BY_SIDE = 8
# Seconds between two looks at the progress. A report takes the processor from the runs, so a slow one comes less often.
_SHORTEST_WAIT, _LONGEST_WAIT, _WAIT_PER_REPORT = 0.3, 1.0, 50


class Local:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._db = Database(settings)
        self._is_over = threading.Event()
        self._errors: list[Exception] = []
        self._report_seconds = 0.0

    @contextlib.contextmanager
    def started(self, given: Given, options: Options, jobs: int | None) -> Iterator[str]:
        from workers import pool
        from workers.execution import devices, sandbox
        from workers.execution.task import try_lock
        from workers.worker import Worker

        question = intake.ask(given.read(options), options, self._settings, Index(self._settings))
        blocks = [word for block in given.blocks for word in ("--block", str(block))]
        typed = (given.typed, *blocks) if given.typed else ()
        question = replace(question, spec=question.spec.model_copy(update={"typed_repro": typed}))
        if warning := sandbox.warning(self._settings):
            print(f"Warning: {warning}", file=sys.stderr)
        if options.gpus and len(cards := devices.find_cards()) < options.gpus:
            raise MachineError(
                f"This asks for {options.gpus} GPU, and nvidia-smi shows {devices.describe(cards)}. Try --server."
            )
        with try_lock(self._settings.folder("locks") / f"run-{bisections.question_digest(question)}") as alone:
            if not alone:
                raise InputError("Another terminal is running this very bisection. `bisector list` shows it.")
            with self._db.transaction() as session:
                if row := bisections.unfinished(session, question):
                    kept = " Its git: ends keep the commits that they had; --fresh reads them anew."
                    print(f"Resuming {row.id}.{kept if options.has_git_end else ''}", file=sys.stderr)
                    bisections.resume(session, row.id, jobs or 1)
                else:
                    row = bisections.start(session, question, local_slots=jobs or 1)
            slots = jobs or min(_MOST_SIDE_BY_SIDE, len(os.sched_getaffinity(0)))
            worker = Worker(self._db, [options.device], slots, row.id, spare=not jobs)
            try:
                with pool.running(worker, partial(self._note_the_end, row.id), self._errors.append):
                    yield row.id
            except KeyboardInterrupt:
                self.cancel(row.id)
                print("\nInterrupted. The same command resumes it.", file=sys.stderr)
                raise
            worker.free_disk_space()

    def _note_the_end(self, bisection_id: str) -> None:
        with self._db.transaction() as session:
            if not bisections.is_active(session, bisection_id):
                self._is_over.set()

    def wait(self) -> None:
        self._is_over.wait(min(_LONGEST_WAIT, max(_SHORTEST_WAIT, _WAIT_PER_REPORT * self._report_seconds)))
        self._is_over.clear()
        # A service would find that slot's trial by its lease. Here it would be awaited for ever.
        if self._errors:
            raise MachineError(f"{str(self._errors[0]).rstrip('.')}. The same command resumes the bisection.")

    def page(self, limit: int) -> Page[Bisection]:
        with self._db.transaction() as session:
            rows, following = bisections.page(session, bisections.Filters(), limit)
            return Page(items=[assemble.summary(session, row) for row in rows], next=following)

    def report(self, bisection_id: str, *, with_curves: bool = True) -> Report:
        started = time.thread_time()
        with self._db.transaction() as session:
            report = assemble.report(session, bisections.get(session, bisection_id), with_curves=with_curves)
        self._report_seconds = time.thread_time() - started
        return report

    def trials(self, bisection_id: str) -> list[TrialSummary]:
        with self._db.transaction() as session:
            return assemble.trials(session, bisections.get(session, bisection_id))

    def log(self, bisection_id: str, trial_id: int) -> str:
        with self._db.transaction() as session:
            return results.log(session, results.finished_trial(session, bisection_id, trial_id))

    def document(self, bisection_id: str, kind: Literal["md", "html"]) -> str:
        with self._db.transaction() as session:
            row = bisections.get(session, bisection_id)
            if kind == "md":
                return documents.markdown(session, row)
            from api.pages.rendering import standalone

            return standalone(session, row)

    def cancel(self, bisection_id: str) -> Bisection:
        with self._db.transaction() as session:
            return assemble.summary(session, bisections.cancel(session, bisections.get(session, bisection_id).id))

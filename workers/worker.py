"""Claim, run, record: the one function that every driver calls."""

import contextlib
import logging
import os
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from bisector import codec
from bisector.errors import MachineError
from bisector.job import RUNNING, Job, Lease, Result
from bisector.repro.bundle import Repro
from bisector.store import leases, nodes, repros, results
from bisector.store.database import Database
from bisector.store.placement import Node
from bisector.trial import Lookup
from workers.environments import cache, eviction
from workers.execution import devices, disk, sandbox, scratch
from workers.execution.task import InputsChangedError, StoppedError, Task, UntestableError
from workers.executor import Executor

log = logging.getLogger(__name__)
_RECORD_ATTEMPTS = 8


class Worker:
    """One a process; its `run_next` is called from as many threads as it has slots."""

    def __init__(
        self, db: Database, kinds: Sequence[str], slots: int, only: str | None = None, *, spare: bool = False
    ) -> None:
        """`kinds` are the devices to serve. `only` ties it to one bisection, which a terminal runs.

        With `spare`, its slots beyond the first are for the cores that the repro leaves idle.
        """
        self.db, self._only = db, only
        settings = db.settings
        cards = devices.find_cards() if "gpu" in kinds else []
        # A node is a home on a host: two homes share neither cache nor locks.
        served = sorted(kinds) if only is None else []
        host = f"{socket.gethostname()}-{codec.digest(str(settings.folder()), served)[:4]}"
        self.node = Node(
            name=settings.node_name or host,
            slots=slots,
            cpus=len(os.sched_getaffinity(0)),
            processor=devices.processor(),
            sandbox=sandbox.level(settings),
            devices=tuple(kind for kind in kinds if kind == "cpu" or cards),
            gpus=len(cards),
            gpu_model=cards[0].name if cards else "",
            driver=str(cards[0].driver) if cards else "",
            data_sets=tuple(name for name, path in settings.data_sets.items() if path.exists()),
        )
        self._executor = Executor(settings, cards, slots if spare else 1)
        self._latest_repro, self._loading = lru_cache(maxsize=1)(self._load_repro), threading.Lock()
        self._tasks: set[Task] = set()
        self.stopping = threading.Event()
        scratch.remove_abandoned(settings)

    def _load_repro(self, digest: str) -> Repro:
        with self.db.transaction() as session:
            return repros.load(session, digest)

    def _repro(self, digest: str) -> Repro:
        with self._loading:
            return self._latest_repro(digest)

    def _with_traces(self, job: Job) -> Job:
        if not isinstance(job.request, Lookup) or job.request.inquiry is None:
            return job
        with self.db.transaction() as session:
            return replace(job, traces=results.traces(session, job.request.inquiry.traces))

    def run_next(self) -> bool:
        """False if there was nothing to claim."""
        job = None if self.stopping.is_set() else leases.claim(self.db, self.node, self._only)
        if job is None:
            return False
        task = Task(self.db.settings.scratch_gb)
        context = {"bisection": job.lease.bisection_id, "trial": job.lease.trial_id}
        try:
            with self._leased(job.lease, task):
                result = self._executor.execute(self._with_traces(job), self._repro(job.repro_digest), task)
                self._note_environment(job)
                recorded = self._record(job, result)
            log.info("trial recorded" if recorded else "trial no longer wanted", extra=context)
        except StoppedError:
            leases.give_back(self.db, job.lease)
        except InputsChangedError as error:
            leases.start_over(self.db, job.lease, str(error))
        except UntestableError as error:
            leases.give_back(self.db, job.lease, str(error), final=job.local)
        except (MachineError, OSError) as error:
            log.warning("trial put off: %s", error, extra=context)
            leases.give_back(self.db, job.lease, disk.explained(self.db.settings.home, error))
        except Exception as error:
            log.exception("trial failed unexpectedly", extra=context)
            leases.give_back(self.db, job.lease, f"Bisector itself failed: {error!r}", final=True)
        return True

    def _record(self, job: Job, result: Result) -> bool:
        """An hour of training is worth waiting out a restart of the database for."""
        for attempt in range(_RECORD_ATTEMPTS - 1):
            try:
                return leases.record(self.db, job.lease, result, self.node)
            except MachineError:
                if self.stopping.wait(0.25 * 2**attempt):
                    break
        return leases.record(self.db, job.lease, result, self.node)

    def _note_environment(self, job: Job) -> None:
        """Say at once that a new environment is here, so that the release's next trial is sent here too."""
        label = f"{job.spec.package}=={getattr(job.request, 'release', '')}"
        if not job.local and not label.endswith("==") and label not in self.node.environments:
            with contextlib.suppress(MachineError):
                self.register()

    @contextlib.contextmanager
    def _leased(self, lease: Lease, task: Task) -> Iterator[None]:
        over = threading.Event()
        period = min(1.0 if self._only else 2.0, self.db.settings.lease_seconds / 4)

        def beat() -> None:
            told, when = task.activity, time.monotonic()
            while not over.wait(min(0.2, period)):
                if task.activity != told or time.monotonic() - when > period:
                    before, told, when = told, task.activity, time.monotonic()
                    activity = ", ".join(filter(None, [told, task.detail]))
                    # With the database away the trial goes on; the attempt number settles it afterwards.
                    with contextlib.suppress(MachineError):
                        if not leases.heartbeat(self.db, lease, activity, run_begins=before != told == RUNNING):
                            task.stop.set()

        self._tasks.add(task)
        if self.stopping.is_set():
            task.stop.set()
        threading.Thread(target=beat, name="heartbeat", daemon=True).start()
        try:
            yield
        finally:
            over.set()
            self._tasks.discard(task)

    def register(self) -> None:
        settings = self.db.settings
        entries = cache.entries(settings)
        labels = tuple(sorted({entry.marker.label for entry in entries}))
        if labels != self.node.environments:
            self.node = replace(self.node, environments=labels, cache_bytes=cache.usage(settings))
        with self.db.transaction() as session:
            nodes.register(session, self.node, max(settings.lease_seconds, 5))

    def stop(self) -> None:
        """Running trials are killed and given back."""
        self.stopping.set()
        for task in list(self._tasks):
            task.stop.set()
        self._executor.stop()

    def free_disk_space(self) -> None:
        """For when the work is over: the last build could not evict what was in use beside it."""
        try:
            eviction.prune(self.db.settings, Task())
        except (MachineError, OSError) as error:
            log.warning("the cache may be over its budget: %s", error)

    def unregister(self) -> None:
        with contextlib.suppress(MachineError), self.db.transaction() as session:
            nodes.unregister(session, self.node.name)

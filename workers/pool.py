"""The embedded driver: plain threads in the same process."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator

from bisector.errors import MachineError
from workers.worker import Worker

log = logging.getLogger(__name__)
_IDLE_SECONDS = 0.5


@contextlib.contextmanager
def running(
    worker: Worker, after_each: Callable[[], object] = bool, on_error: Callable[[Exception], object] = bool
) -> Iterator[None]:
    """`on_error` hears of a slot that could neither finish its trial nor give it back."""
    wake = threading.Semaphore(0)
    worker.db.on_queued = lambda trial_id, queue: wake.release()

    def work() -> None:
        while not worker.stopping.is_set():
            try:
                if worker.run_next():
                    after_each()
                    continue
            except MachineError as error:
                log.warning("%s", error)
                on_error(error)
            except Exception as error:
                log.exception("a slot failed unexpectedly")
                on_error(error)
            wake.acquire(timeout=_IDLE_SECONDS)

    threads = [threading.Thread(target=work, name=f"slot-{n}", daemon=True) for n in range(worker.node.slots)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        worker.stop()
        wake.release(len(threads))
        for thread in threads:
            thread.join()

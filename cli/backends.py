"""Where a command's bisections live: on this machine, or on a server. Both give the same shapes."""

import sys
from contextlib import AbstractContextManager
from typing import Literal, Protocol

from bisector.errors import MachineError
from bisector.report.schemas import Bisection, Page, Report, TrialSummary
from bisector.repro.forms import Given
from bisector.settings import load_settings
from bisector.spec import Options


class Backend(Protocol):
    def started(self, given: Given, options: Options, jobs: int | None) -> AbstractContextManager[str]:
        """Gives the id of a bisection that runs while the block does."""

    def wait(self) -> None:
        """Until it is worth looking at progress again."""

    def page(self, limit: int) -> Page[Bisection]: ...

    def report(self, bisection_id: str, *, with_curves: bool = True) -> Report: ...

    def trials(self, bisection_id: str) -> list[TrialSummary]: ...

    def log(self, bisection_id: str, trial_id: int) -> str: ...

    def document(self, bisection_id: str, kind: Literal["md", "html"]) -> str: ...

    def cancel(self, bisection_id: str) -> Bisection: ...


def connect(server: str | None) -> Backend:
    if server:
        from cli.remote import Remote

        return Remote(server, load_settings())
    if sys.platform == "win32":
        raise MachineError("On Windows, Bisector is a client only. Give --server, or run it in WSL.")
    from cli.local import Local

    return Local(load_settings())

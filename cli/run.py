"""`bisector run`."""

from typing import Annotated, Any

from typer import Exit, Option

from bisector import defaults
from cli import options as o


@o.takes_question
def run(
    good: Annotated[
        str | None, Option(metavar="END", help="A release, git:REF or lock that works. Default: search for one.")
    ] = None,
    bad: Annotated[str | None, Option(metavar="END", help="One that does not. Default: the latest release.")] = None,
    repository: Annotated[
        str | None, Option(metavar="OWNER/NAME|URL|PATH", help="The package's repository. Default: from its metadata.")
    ] = None,
    build: Annotated[bool, Option("--build", help="Build each commit; compiled packages need it.")] = False,
    commit_runs: Annotated[int, Option(help="The most runs to spend on commits; 0 is none.")] = defaults.COMMIT_RUNS,
    confidence: Annotated[float, Option(help="How sure the verdict must be.")] = defaults.CONFIDENCE,
    audit: Annotated[float | None, Option(metavar="SECONDS", help="Time for earlier releases; 0 is none.")] = None,
    every: Annotated[bool, Option("--all", help="Run every release, and report every break and fix.")] = False,
    nightly: Annotated[bool, Option("--nightly", help="Bisect torch's dated nightlies.")] = False,
    explain_runs: Annotated[int, Option(help="The most runs to spend on the explanation.")] = defaults.EXPLAIN_RUNS,
    no_shortcuts: Annotated[
        bool, Option("--no-shortcuts", help="Never stop a trial early, borrow a build or skip a repeat.")
    ] = False,
    fresh: Annotated[bool, Option("--fresh", help="Reuse no trial of an earlier bisection.")] = False,
    jobs: Annotated[
        int | None, Option(min=1, max=64, help="Trials to run at once here. Default: by the idle cores.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would be run and fetched, and stop.")] = False,
    server: o.Server = None,
    as_json: o.AsJson = False,
    **question: Any,
) -> None:
    """Name the first release at which a repro goes bad, or, if --good is the newer, the one that fixes it.

    Exit 0: found, or a range. 1: no difference, or inconclusive. 2: bad input. 3: the machine or index failed.
    130: cancelled.
    """
    typed = dict(locals(), **question, all=every, shortcuts=not no_shortcuts)
    from cli import backends, progress, reading

    given, options = reading.read(typed, local=server is None)
    if dry_run:
        from cli.dry_run import show

        return show(given, options, server, as_json)
    backend = backends.connect(server)
    with progress.interruptible(), backend.started(given, options, jobs) as bisection_id:
        report = progress.follow(backend, bisection_id)
    raise Exit(progress.present(backend, report, as_json))

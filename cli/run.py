"""`bisector run`."""

from typing import Annotated, Any

from typer import Exit, Option

from cli import options as o


@o.takes_bisection
def run(
    good: Annotated[
        str | None, Option(metavar="END", help="A release, git:REF or lock that works. Default: search for one.")
    ] = None,
    bad: Annotated[str | None, Option(metavar="END", help="One that does not. Default: the latest release.")] = None,
    audit: Annotated[float | None, Option(metavar="SECONDS", help="Time for earlier releases; 0 is none.")] = None,
    every: Annotated[bool, Option("--all", help="Run every release, and report every break and fix.")] = False,
    nightly: Annotated[bool, Option("--nightly", help="Bisect torch's dated nightlies.")] = False,
    **question: Any,
) -> None:
    """Name the first release at which a repro goes bad, or, if --good is the newer, the one that fixes it.

    Exit 0: found, or a range. 1: no difference, or inconclusive. 2: bad input. 3: the machine or index failed.
    130: cancelled.
    """
    typed = dict(locals(), **question, all=every, shortcuts=not question["no_shortcuts"])
    server, as_json = question["server"], question["as_json"]
    from cli import backends, progress, reading

    given, options = reading.read(typed, local=server is None)
    if question["dry_run"]:
        from cli.dry_run import show

        return show(given, options, server, as_json)
    backend = backends.connect(server)
    with progress.interruptible(), backend.started(given, options, question["jobs"]) as bisection_id:
        report = progress.follow(backend, bisection_id)
    raise Exit(progress.present(backend, report, as_json, question["verbose"]))

"""`bisector watch`. Watches live on a server, since something has to be running when a release comes."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option, Typer

from cli import options as o

if TYPE_CHECKING:
    from cli.remote import Remote

app = Typer(help="Run saved repros on each new release.", no_args_is_help=True, rich_markup_mode=None)
Id = Annotated[str, Argument(metavar="ID")]
_LOCAL = "http://127.0.0.1:8000"
Server = Annotated[str, Option(metavar="URL", help="Its token comes from BISECTOR_TOKEN.")]
Notify = Annotated[list[str] | None, Option(metavar="NAME", help="One of the server's destinations.")]
Repository = Annotated[str | None, Option(metavar="OWNER/NAME", help="Whose commits and webhook events concern it.")]
Nobody = Annotated[bool, Option("--no-notify", help="Tell nobody.")]


def _remote(server: str) -> "Remote":
    from bisector.settings import load_settings
    from cli.remote import Remote

    return Remote(server, load_settings())


def _show(content: bytes, as_json: bool, *, many: bool = False) -> None:
    from bisector.report.formatting import clean
    from bisector.report.schemas import Page, Watch
    from cli import terminal

    shape = Page[Watch].model_validate_json(content) if many else Watch.model_validate_json(content)
    if as_json:
        return terminal.print_json(shape)
    watches = [shape] if isinstance(shape, Watch) else shape.items
    rows = [
        (
            w.id,
            w.name,
            w.package,
            w.good,
            "paused" if w.paused else ", ".join(f"{c.release} {c.status}" for c in w.checks[-3:]),
        )
        for w in watches
    ]
    terminal.print_table(["id", "repro", "package", "last good", "latest checks"], rows)
    for watch in watches:
        if found := [check for check in watch.checks if check.bisection and check.first]:
            print(clean(f"{watch.id}: {found[-1].message} All details: bisector show {found[-1].bisection}"))
        unjudged = [f"{check.release} was not judged. {check.message}" for check in watch.troubled_checks[-3:]]
        unsent = [sending.problem for sending in watch.undelivered or watch.failed_notifications]
        for problem in filter(None, (*watch.warnings, *watch.remarks, watch.trouble, *unjudged, *unsent)):
            print(f"{watch.id}: {problem}", file=sys.stderr)


def _destinations(notify: list[str] | None, nobody: bool) -> list[str] | None:
    from bisector.errors import InputError

    if notify and nobody:
        raise InputError("Give --notify or --no-notify, not both.")
    return [] if nobody else notify or None


@app.command()
@o.takes_question
def add(
    good: Annotated[str, Option(metavar="V", help="A release on which the repro works.")],
    bad: Annotated[str | None, Option(metavar="V", help="A release known to be bad: wait for its fix.")] = None,
    repository: Repository = None,
    notify: Notify = None,
    nobody: Nobody = False,
    server: Server = _LOCAL,
    as_json: o.AsJson = False,
    **question: Any,
) -> None:
    """Save a repro, to be run on each new release."""
    typed = dict(question, good=good, bad=bad)
    from cli import reading

    notify = _destinations(notify, nobody)
    given, options = reading.read(typed, local=False)
    _show(_remote(server).upload("watches", given, options, repository=repository, notify=notify).content, as_json)


@app.command("list")
def list_watches(server: Server = _LOCAL, as_json: o.AsJson = False) -> None:
    """List watches and their latest checks."""
    _show(_remote(server).call("GET", "watches").content, as_json, many=True)


@app.command()
@o.takes_changes
def edit(
    context: Context,
    watch_id: Id,
    good: Annotated[str | None, Option(metavar="V", help="Accept this release as the new baseline.")] = None,
    stop_after: Annotated[
        str | None, Option(metavar="STEPS|DURATION", help="End each run there; `off` runs the whole training.")
    ] = None,
    repository: Repository = None,
    notify: Notify = None,
    nobody: Nobody = False,
    server: Server = _LOCAL,
    as_json: o.AsJson = False,
    **question: Any,
) -> None:
    """Change a watch's options, destinations or baseline. An option that can be repeated replaces the former values."""
    from cli import reading

    typed = dict(question, good=good, stop_after=stop_after, repository=repository)
    changes = reading.changes({name: value for name, value in typed.items() if o.was_typed(context, name)})
    if stop_after == "off":
        changes["stop_after"] = None
    if (names := _destinations(notify, nobody)) is not None:
        changes["notify"] = names
    _show(_remote(server).call("PATCH", "watches", watch_id, json=changes).content, as_json)


@app.command()
def test(watch_id: Id, server: Server = _LOCAL) -> None:
    """Send a test notice to each of its destinations."""
    names = _remote(server).call("POST", "watches", watch_id, "test-notice").json()["notify"]
    print(f"A test notice is on its way to {', '.join(names)}. If it does not get through, `watch list` says why.")


@app.command()
def retry(watch_id: Id, server: Server = _LOCAL, as_json: o.AsJson = False) -> None:
    """Try again the checks that gave no answer and the notifications that did not get through."""
    from bisector.report.schemas import Watch

    remote = _remote(server)
    watch = Watch.model_validate_json(remote.call("GET", "watches", watch_id).content)
    for troubled in watch.troubled_checks:
        remote.call("POST", "watches", watch_id, "checks", troubled.release, "retry")
    for sending in watch.undelivered or watch.failed_notifications:
        remote.call("POST", "notifications", sending.id, "retry")
    _show(remote.call("GET", "watches", watch_id).content, as_json)


@app.command()
def pause(watch_id: Id, server: Server = _LOCAL, as_json: o.AsJson = False) -> None:
    """Start no new check until it is resumed."""
    _show(_remote(server).call("POST", "watches", watch_id, "pause").content, as_json)


@app.command()
def resume(watch_id: Id, server: Server = _LOCAL, as_json: o.AsJson = False) -> None:
    """Go on, and catch up with the releases that were missed."""
    _show(_remote(server).call("POST", "watches", watch_id, "resume").content, as_json)


@app.command()
def check(watch_id: Id, server: Server = _LOCAL, as_json: o.AsJson = False) -> None:
    """Look for new releases now, without waiting for the cool-down."""
    _show(_remote(server).call("POST", "watches", watch_id, "check").content, as_json)


@app.command()
def remove(watch_id: Id, server: Server = _LOCAL) -> None:
    """Remove a watch. The bisections that it started stay."""
    _remote(server).call("DELETE", "watches", watch_id)
    print(f"Removed {watch_id}.")

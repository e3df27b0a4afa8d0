"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import os
import sys
import threading
from typing import Annotated

import typer

from bisector.errors import InputError, MachineError
from cli import admin, check, run, watching
from cli.options import AsJson, Server, Verbose

app = typer.Typer(
    help="Find the release of torch, Lightning or any package that broke your training.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
_SECONDS_UNCOLLECTED = 3.0
Id = Annotated[str, typer.Argument(metavar="ID", help="A bisection's id, or the start of it.")]


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"bisector {version('bisector')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    pass


app.command("run")(run.run)
app.command("check")(check.check)


@app.command("list")
def list_bisections(
    limit: Annotated[int, typer.Option(min=1, max=200)] = 20, as_json: AsJson = False, server: Server = None
) -> None:
    """List bisections, newest first."""
    from cli import backends, terminal

    page = backends.connect(server).page(limit)
    terminal.print_json(page) if as_json else terminal.print_bisections(page.items)


@app.command()
def show(
    bisection_id: Id,
    markdown: Annotated[bool, typer.Option("--markdown", help="A report to paste into a bug tracker.")] = False,
    html: Annotated[bool, typer.Option("--html", help="One self-contained page with the charts.")] = False,
    safe_lock: Annotated[bool, typer.Option("--safe-lock", help="The bad lock with the culprit held back.")] = False,
    minimal: Annotated[
        bool, typer.Option("--minimal", help="A short script for the torch operation at fault.")
    ] = False,
    verbose: Verbose = False,
    as_json: AsJson = False,
    server: Server = None,
) -> None:
    """Show a bisection's evidence and verdict."""
    from cli import backends, glance, terminal

    if markdown + html + safe_lock + minimal + as_json > 1:
        raise InputError("Choose one of --markdown, --html, --safe-lock, --minimal and --json.")
    backend = backends.connect(server)
    if markdown or html:
        sys.stdout.write(backend.document(bisection_id, "md" if markdown else "html"))
    elif safe_lock:
        terminal.print_safe_lock_file(backend.report(bisection_id).bisection)
    elif minimal:
        terminal.print_minimal_script(backend.report(bisection_id).bisection)
    elif as_json:
        terminal.print_json(backend.report(bisection_id).bisection)
    elif verbose:
        terminal.print_report(backend.report(bisection_id))
    else:
        glance.print_glance(backend.report(bisection_id))


@app.command()
def logs(
    bisection_id: Id,
    release: Annotated[str | None, typer.Argument(help="Or a commit. Default: both sides of the boundary.")] = None,
    trial: Annotated[int | None, typer.Option(help="One trial, by its number.")] = None,
    server: Server = None,
) -> None:
    """Print what trials wrote."""
    from bisector.trial import FOLLOW_THE_VERDICT
    from cli import backends, terminal

    backend = backends.connect(server)
    report = backend.report(bisection_id)
    finished = [each for each in backend.trials(report.bisection.id) if each.status]
    if trial is not None:
        chosen = [each for each in finished if each.id == trial]
    elif release:
        # A trial that explains is filed under the first bad release, whatever code it ran.
        own = [each for each in finished if each.purpose not in FOLLOW_THE_VERDICT]
        commit = release.removeprefix("git:")
        chosen = [each for each in own if each.release == release.lstrip("v")] or [
            each
            for each in finished
            if each.kind == "commit" and len(commit) >= 7 and (each.commit or "").startswith(commit)
        ]
    else:
        chosen = [side.trial for side in report.sides] or finished
    if not chosen:
        run = ", ".join(dict.fromkeys(each.release for each in finished)) or "none yet"
        raise InputError(f"No finished trial matches. Releases that were run: {run}.")
    for each in chosen:
        terminal.print_log(each, backend.log(report.bisection.id, each.id))


@app.command()
def cancel(bisection_id: Id, server: Server = None) -> None:
    """Stop a bisection. Its finished trials are kept."""
    from cli import backends

    print(f"{bisection_id} is {backends.connect(server).cancel(bisection_id).state}.")


app.command("comment")(check.comment)
app.add_typer(admin.app)
app.add_typer(watching.app, name="watch")


def _start_quickly() -> None:
    """Imports make many objects that live for ever. Collecting among them would take a quarter of a short command."""
    gc.disable()
    resume = threading.Timer(_SECONDS_UNCOLLECTED, gc.enable)
    resume.daemon = True
    resume.start()
    atexit.register(gc.freeze)
    # The planner's arrays are tiny, and idle threads spin. Trials do not inherit this.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def main() -> None:
    _start_quickly()
    try:
        app()
    except (InputError, MachineError, OSError) as error:
        print("Error:", "".join(c if c.isprintable() else " " for c in str(error)), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 3)
    except Exception:
        import traceback

        # Exit 1 means "no difference" to a script, which a bug of ours must never say.
        traceback.print_exc()
        sys.exit(3)

"""Commands for whoever runs the machine: serve, worker, token, cache and doctor."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option, Typer

if TYPE_CHECKING:
    from bisector.store.database import Database

app = Typer(rich_markup_mode=None)
token = Typer(help="Make and revoke access tokens.", no_args_is_help=True, rich_markup_mode=None)
cache = Typer(help="See and free the disk that environments take.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(token, name="token")
app.add_typer(cache, name="cache")


def _database() -> "Database":
    from bisector.settings import load_settings
    from bisector.store.database import Database

    return Database(load_settings())


@app.command()
def serve(host: str = "127.0.0.1", port: Annotated[int, Option(min=0, max=65535)] = 8000) -> None:
    """Run the API and the dashboard; with no broker set, workers too."""
    from cli import serving

    serving.serve(_database(), host, port)


@app.command()
def worker(device: Literal["cpu", "gpu"] = "cpu") -> None:
    """Run trials for a server, through Celery."""
    from cli import serving

    serving.work(_database(), device)


@app.command()
def doctor() -> None:
    """Check this machine and the services that it is set to use."""
    from cli.doctor import examine

    raise Exit(0 if examine() else 3)


@token.command("create")
def create_token(
    name: Annotated[str, Argument(help="Who or what it is for.")],
    scope: Annotated[list[str] | None, Option(help="read, submit, network or admin. Default: submit.")] = None,
) -> None:
    """Print a new token. Only its hash is kept."""
    from bisector.store import tokens

    with _database().transaction() as session:
        made = tokens.create(session, name, [part.strip() for each in scope or ["submit"] for part in each.split(",")])
    print(made)


@token.command("list")
def list_tokens() -> None:
    """List tokens by id."""
    from bisector.report.assemble import moment
    from bisector.store import tokens
    from cli import terminal

    with _database().transaction() as session:
        rows = [(row.id, row.name, row.scopes, f"{moment(row.created):%Y-%m-%d}") for row in tokens.listed(session)]
    terminal.print_table(["id", "name", "scopes", "created"], rows)


@token.command("revoke")
def revoke_token(name: Annotated[str, Argument(metavar="ID", help="Its id or name.")]) -> None:
    """End a token and the browser logins made with it, and pause its watches."""
    from bisector.report.formatting import clean
    from bisector.store import tokens
    from bisector.watches import owners

    db = _database()
    with db.transaction() as session:
        tokens.revoke(session, name)
        stopped = owners.stop_revoked(session, db.settings)
    print(f"Revoked {name}.")
    for watch in stopped:
        print(f"Paused its watch on {clean(watch.name)}. To take it over: bisector watch resume {watch.id}")


@cache.command("list")
def list_cache() -> None:
    """List environments, least recently used first."""
    from datetime import datetime

    from bisector.report.formatting import size
    from bisector.settings import load_settings
    from cli import terminal
    from workers.environments import cache as disk

    settings = load_settings()
    rows = [
        (
            e.marker.label,
            e.marker.recipe.python,
            f"{e.marker.size / 1e6:,.0f} MB",
            f"{datetime.fromtimestamp(e.used):%Y-%m-%d %H:%M}",
            e.path.name,
        )
        for e in disk.entries(settings)
    ]
    terminal.print_table(["release", "python", "size", "last used", "folder"], rows)
    used = disk.usage(settings)
    budget = f"{size(used)} of a budget of {size(settings.cache_budget(used))}"
    print(f"\n{budget}, in {settings.folder()}. Environments share files.")


@cache.command("prune")
def prune_cache(
    keep: Annotated[
        float, Option(metavar="GB", min=0, help="Keep up to this much of what is likeliest to be used.")
    ] = 0,
) -> None:
    """Remove environments that are not in use. Results are kept."""
    from bisector.report.formatting import size
    from bisector.settings import load_settings
    from workers.environments import cache as disk
    from workers.environments import eviction
    from workers.execution.task import Task

    settings = load_settings()
    before = disk.usage(settings)
    count = eviction.prune(settings, Task(), int(keep * 1e9))
    print(f"Removed {count} environments and freed {size(before - disk.usage(settings))}.")
    if warning := disk.unknown_layout(settings):
        print(warning, file=sys.stderr)

"""`bisector check`, and `bisector comment` for its GitHub Action."""

import inspect
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, Context, Exit, Option

from cli import options as o


@o.takes_bisection
def check(
    context: Context,
    source: Annotated[
        str, Argument(metavar="REPRO", show_default=False, help="A script, test or notebook. Default: the project.")
    ] = ".",
    base: Annotated[
        str | None,
        Option(metavar="REF", help="Default: the merge base with the default branch, or the pull request's base."),
    ] = None,
    lock: Annotated[str | None, Option(metavar="FILE", help="Default: the project's only lock.")] = None,
    fix: Annotated[bool, Option("--fix", help="Hold the pin at fault back in the lock.")] = False,
    **question: Any,
) -> None:
    """In a git project, check that the repro does as well with today's lock as with the base's.

    Options may stand under [tool.bisector] in pyproject.toml. Exit 0: passed. 1: regressed, and the pin is named.
    2: it cannot tell, or bad input. 3: the machine or index failed.
    """
    from cli.gate import checking

    given = {name: value for name, value in context.params.items() if o.was_typed(context, name)}
    parameters = inspect.signature(check).parameters
    defaults, types = ({name: part(parameters[name]) for name in context.params} for part in (_default, _type))
    raise Exit(checking.check(defaults, given, types))


def _default(parameter: inspect.Parameter) -> Any:
    return parameter.default


def _type(parameter: inspect.Parameter) -> Any:
    return get_args(parameter.annotation)[0]


def comment(
    report: Annotated[Path, Argument(metavar="FILE", help="Markdown, such as what `check` adds to the job's summary.")],
    key: Annotated[str, Option(help="Tells the comments of several checks apart.")] = "",
    only_update: Annotated[bool, Option("--only-update", help="Start no comment; only change an earlier one.")] = False,
) -> None:
    """In GitHub Actions, keep one comment on the pull request up to date. It needs GITHUB_TOKEN."""
    from cli.gate.comment import keep_comment

    print(keep_comment(report.read_text("utf-8"), key, may_create=not only_update))

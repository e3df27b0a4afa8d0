"""Options that more than one command takes."""

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated

from typer import Argument, Context, Option

from bisector import defaults

AsJson = Annotated[bool, Option("--json", help="Print the object that the API returns.")]
Verbose = Annotated[
    bool, Option("--verbose", "-v", help="Also the releases, the pins, the whole patch and every note.")
]
Server = Annotated[str | None, Option(metavar="URL", help="Use a server; its token comes from BISECTOR_TOKEN.")]


def _question(
    source: Annotated[
        str,
        Argument(
            metavar="REPRO",
            help="A script, test, notebook, bug report, folder, zip, GitHub issue or gist; - for stdin.",
        ),
    ],
    package: Annotated[
        str | None, Option(metavar="NAME", help="The package to bisect. Default: from the imports.")
    ] = None,
    requirements: Annotated[
        list[str] | None, Option("--with", metavar="REQ", help="Another requirement, such as 'numpy<2'.")
    ] = None,
    extra: Annotated[
        list[str] | None, Option(metavar="NAME", help="An extra or dependency group of the project to install.")
    ] = None,
    command: Annotated[
        str | None, Option(help="How to run a folder or zip: a command line or a pytest node id.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Files of the project to leave out, such as 'logs/' or '*.ckpt'.")
    ] = None,
    block: Annotated[list[int] | None, Option(metavar="N", help="Which Python block of a bug report to run.")] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="The series to judge by. Default: chosen for you.")
    ] = None,
    bad_if: Annotated[str | None, Option(metavar="REGEX", help="A run is bad if a line of its output matches.")] = None,
    good_if: Annotated[str | None, Option(metavar="REGEX", help="A run is good if a line matches.")] = None,
    better: Annotated[str | None, Option(metavar="lower|higher", help="Which way the metric improves.")] = None,
    judge: Annotated[
        str, Option(metavar="auto|crash|metric|change|time|memory", help="What counts as bad.")
    ] = defaults.JUDGE,
    min_effect: Annotated[
        float, Option(help="The least shift that counts, as a fraction of the larger end.")
    ] = defaults.MIN_EFFECT,
    max_runs: Annotated[int, Option(help="The most runs to spend on the search.")] = defaults.MAX_RUNS,
    timeout: Annotated[float, Option(metavar="SECONDS", help="The time-out of one run.")] = defaults.TIMEOUT,
    stop_after: Annotated[
        str | None,
        Option(metavar="STEPS|DURATION", help="End each run of a long training early, such as after 200 steps or 5m."),
    ] = None,
    memory: Annotated[
        float | None, Option(metavar="GB", help="The memory cap of one run. Default: 80% of the machine's.")
    ] = None,
    python: Annotated[
        str | None, Option(metavar="X.Y", help="Default: the newest of its day that suits both ends.")
    ] = None,
    dependencies: Annotated[
        str | None,
        Option(
            metavar="dated|latest|locked",
            help="As of each release's day, of today, or from the project's lock. Default: locked if it has one.",
        ),
    ] = None,
    pre: Annotated[bool, Option("--pre", help="Include pre-releases.")] = False,
    device: Annotated[str, Option(metavar="cpu|gpu", help="Where trials run.")] = defaults.DEVICE,
    gpus: Annotated[int | None, Option(metavar="N", help="Cards that each trial holds.")] = None,
    data: Annotated[
        list[str] | None, Option(metavar="PATH", help="Data to read; with a server, a data set's name.")
    ] = None,
    env: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="A variable for the repro.")] = None,
    network: Annotated[bool, Option("--network", help="Let the repro reach the network.")] = False,
    no_explain: Annotated[bool, Option("--no-explain", help="Stop at the release; do not look for the lines.")] = False,
) -> None:
    """What both a bisection and a watch are asked. Only the signature is used."""


def _bisection(
    repository: Annotated[
        str | None, Option(metavar="OWNER/NAME|URL|PATH", help="The package's repository. Default: from its metadata.")
    ] = None,
    build: Annotated[bool, Option("--build", help="Build each commit; compiled packages need it.")] = False,
    commit_runs: Annotated[int, Option(help="The most runs to spend on commits; 0 is none.")] = defaults.COMMIT_RUNS,
    confidence: Annotated[float, Option(help="How sure the verdict must be.")] = defaults.CONFIDENCE,
    explain_runs: Annotated[int, Option(help="The most runs to spend on the explanation.")] = defaults.EXPLAIN_RUNS,
    no_shortcuts: Annotated[
        bool, Option("--no-shortcuts", help="Never stop a trial early, borrow a build or skip a repeat.")
    ] = False,
    fresh: Annotated[bool, Option("--fresh", help="Reuse no trial of an earlier bisection.")] = False,
    jobs: Annotated[
        int | None, Option(min=1, max=64, help="Trials to run at once here. Default: by the idle cores.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would be run and fetched, and stop.")] = False,
    server: Server = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """What `run` and `check` take besides. Only the signature is used."""


def _taking(
    command: Callable[..., None], *shared: Callable[..., None], without: Sequence[str] = ()
) -> Callable[..., None]:
    """The options of `shared` arrive in the command's `**question`, unless it declares one of them itself."""
    declared = [inspect.signature(each).parameters for each in (_question, command, *shared)]
    parameters = {
        name: each.replace(kind=each.KEYWORD_ONLY)
        for own in declared
        for name, each in own.items()
        if each.kind is not each.VAR_KEYWORD and name not in without
    }
    command.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    command.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    return command


def takes_question(command: Callable[..., None]) -> Callable[..., None]:
    return _taking(command)


def takes_bisection(command: Callable[..., None]) -> Callable[..., None]:
    return _taking(command, _bisection)


def takes_changes(command: Callable[..., None]) -> Callable[..., None]:
    """For a repro that is stored already."""
    return _taking(command, without=("source", "package", "command", "block"))


def was_typed(context: Context, name: str) -> bool:
    origin = context.get_parameter_source(name)
    return origin is not None and origin.name == "COMMANDLINE"

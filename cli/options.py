"""Options that more than one command takes."""

from typing import Annotated

from typer import Argument, Option

Source = Annotated[
    str,
    Argument(metavar="REPRO", help="A script, notebook, bug report, folder, zip, GitHub issue or gist; - for stdin."),
]
AsJson = Annotated[bool, Option("--json", help="Print the object that the API returns.")]
Server = Annotated[str | None, Option(metavar="URL", help="Use a server; its token comes from BISECTOR_TOKEN.")]
Package = Annotated[str | None, Option(metavar="NAME", help="The package to bisect. Default: from the imports.")]
With = Annotated[list[str] | None, Option("--with", metavar="REQ", help="Another requirement, such as 'numpy<2'.")]
Command = Annotated[str | None, Option(help="How to run a folder or zip: a command line or a pytest node id.")]
Block = Annotated[list[int] | None, Option(metavar="N", help="Which Python block of a bug report to run.")]
Metric = Annotated[str | None, Option(metavar="NAME", help="The series to judge by. Default: chosen for you.")]
Better = Annotated[str | None, Option(metavar="lower|higher", help="Which way the metric improves.")]
Judge = Annotated[str, Option(metavar="auto|crash|metric|change|time|memory", help="What counts as bad.")]
MinEffect = Annotated[float, Option(help="The least shift that counts, as a fraction of the larger end.")]
Confidence = Annotated[float, Option(help="How sure the verdict must be.")]
MaxRuns = Annotated[int, Option(help="The most runs to spend on the search.")]
Timeout = Annotated[float, Option(metavar="SECONDS", help="The time-out of one run.")]
Memory = Annotated[float | None, Option(metavar="GB", help="The memory cap of one run. Default: 80% of the machine's.")]
Python = Annotated[str | None, Option(metavar="X.Y", help="Default: the newest of its day that suits both ends.")]
Dependencies = Annotated[str, Option(metavar="dated|latest", help="Resolve as of each release's day, or of today.")]
Pre = Annotated[bool, Option("--pre", help="Include pre-releases.")]
Device = Annotated[str, Option(metavar="cpu|gpu", help="Where trials run.")]
Gpus = Annotated[int, Option(metavar="N", help="Cards that each trial holds.", show_default=False)]
Data = Annotated[list[str] | None, Option(metavar="PATH", help="Data to read; with a server, a data set's name.")]
Env = Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="A variable for the repro.")]
Network = Annotated[bool, Option("--network", help="Let the repro reach the network.")]
NoExplain = Annotated[bool, Option("--no-explain", help="Stop at the release; do not look for the lines.")]

"""`bisector run --dry-run`: what would be run and fetched."""

from bisector.index.client import Index
from bisector.report import preview
from bisector.report.formatting import clean
from bisector.report.schemas import Preview
from bisector.repro import intake
from bisector.repro.forms import Given
from bisector.settings import load_settings
from bisector.spec import Options
from cli import terminal
from cli.remote import Remote


def show(given: Given, options: Options, server: str | None, as_json: bool) -> None:
    settings, repro = load_settings(), given.read(options)
    if server:
        planned = Preview.model_validate_json(Remote(server, settings).upload("previews", given, options).content)
        planned.command, planned.code = preview.command_line(repro), preview.code_of(repro)
    else:
        index = Index(settings)
        question = intake.ask(repro, options, settings, index)
        planned = preview.preview(question)
        planned.download_bytes = preview.download_bytes(question, index)
    if as_json:
        terminal.print_json(planned)
        return
    start = f"from {planned.good} (good)" if planned.good else "from a good release still to be found"
    size = "not known" if planned.download_bytes is None else f"about {_size(planned.download_bytes)}"
    count = f"{planned.releases} releases" if planned.releases else "with the releases that the repository puts between"
    lines = [
        *([f"Code ({repro.entry}):", planned.code.rstrip(), ""] if planned.code else []),
        f"Command:       {planned.command}",
        f"Requirements:  {', '.join(planned.requirements) or 'none besides the package'}",
        f"Dependencies:  {planned.dependencies}",
        f"Range:         {planned.package} {start} to {planned.bad} (bad), {count}",
        f"Download size: {size}, plus indirect dependencies, less what is cached",
        "",
        *planned.notices,
        "Nothing was run.",
    ]
    print(clean("\n".join(lines)))


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 0.1):.1f} MB"

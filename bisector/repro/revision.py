"""A stored repro with its script or its command changed."""

from dataclasses import replace

from packaging.requirements import Requirement

from bisector.errors import InputError
from bisector.repro import commands, declared, forms, project, source
from bisector.repro.bundle import Repro
from bisector.repro.files import merged
from bisector.spec import Options


def script_path(repro: Repro) -> str | None:
    """The file that a user would call the script. A command such as a bare `pytest` names none."""
    if repro.entry is None and len(repro.files) == 1:
        return next((path for path in repro.files if path.endswith(".py")), None)
    return repro.entry


def _declared_in(script: str) -> tuple[str, ...]:
    return declared.parse(declared.inline(script).dependencies)[0]


def revised(repro: Repro, script: str | None, old_command: str | None, options: Options) -> Repro:
    """With no `script`, the text stays. So do a project's other files."""
    path = script_path(repro)
    if script is not None:
        if path is None:
            raise InputError(
                f"The command of {repro.name} names no script to replace. Send the whole project.", "repro"
            )
        script = source.decode(script.encode(errors="replace"), path)
        if not script.strip():
            raise InputError(f"{path} is empty.", "repro")
        if script != (earlier := source.decode_python(repro.files[path], path)):
            stale, files = _declared_in(earlier), merged(repro.files, {path: source.declaring_utf8(script).encode()})
            kept = tuple(line for line in repro.requirements if line not in stale)
            # A notebook's cells no longer start at the same lines.
            repro = replace(repro, files=files, requirements=kept, cells=())
        else:
            script = None
    if script is None and options.command == old_command:
        return repro
    if path and len(repro.files) == 1 and "/" not in path:
        alone = forms.from_file(path, repro.files[path], options)
        return _with_requirements(replace(alone, name=repro.name), repro.requirements)
    if options.command != old_command:
        command = options.command or ""
        if not command or command.strip().endswith(".ipynb"):
            return forms.from_project(repro.name, repro.files, options)
        repro = commands.with_command(replace(repro, cells=()), command, project.read(repro.files))
    return forms.with_inline_metadata(repro, options, project.read(repro.files))


def _with_requirements(repro: Repro, earlier: tuple[str, ...]) -> Repro:
    """Such as those of a notebook's pip lines, which its script no longer has. What the script declares now wins."""
    named = {Requirement(line).name for line in repro.requirements}
    kept = (line for line in earlier if Requirement(line).name not in named)
    return replace(repro, requirements=(*repro.requirements, *kept))

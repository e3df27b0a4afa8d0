"""From the bytes that a user hands over to a repro that can run."""

import io
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from bisector.errors import InputError
from bisector.locks.markers import allows
from bisector.repro import archive, cells, commands, declared, names, project, source
from bisector.repro.bundle import Repro, Statement
from bisector.repro.echo import Echo
from bisector.repro.files import Files, merged, without_top_folder
from bisector.repro.limits import Allowance
from bisector.repro.project import Project
from bisector.spec import Options


@dataclass(frozen=True)
class Given:
    """A repro as it was handed over: one file's bytes, or a project's files. `blocks` picks from a bug report."""

    name: str
    content: bytes | Mapping[str, bytes]
    blocks: tuple[int, ...] = ()
    # How a terminal's user named it.
    typed: str = ""

    def read(self, options: Options) -> Repro:
        if isinstance(self.content, Mapping):
            return from_project(self.name, self.content, options)
        return from_file(self.name, self.content, options, self.blocks)


def plain_name(name: str) -> str:
    return re.sub(r"[\x00-\x1f\ud800-\udfff]", "", name.replace("\\", "/").rsplit("/", 1)[-1])[-120:] or "repro"


def from_file(
    name: str, content: bytes, options: Options, blocks: tuple[int, ...] = (), beside: Mapping[str, bytes] | None = None
) -> Repro:
    """`beside` holds the files of the project that a notebook is part of."""
    name = plain_name(name)
    suffix = PurePosixPath(name).suffix.lower()
    if suffix == ".zip" or content.startswith(b"PK\x03\x04"):
        return from_project(name, archive.read_zip(io.BytesIO(content), options), options)
    Allowance().take(name, len(content))
    text = source.decode_python(content, name) if suffix in (".py", "") else source.decode(content, name)
    if not text or text.isspace():
        raise InputError(f"{name} is empty.", "repro")
    script, stated = _script(name, suffix, text, blocks)

    stem = PurePosixPath(name).stem
    code = script.code
    # Saved as torch.py or random.py, a script would import itself.
    shadows = stem in sys.stdlib_module_names or re.search(rf"(?m)^[ \t]*(import|from)\s+{re.escape(stem)}\b", code)
    entry = f"{stem}.py" if re.match(r"\w", stem) and not shadows else "repro.py"
    repro = Repro(name, {entry: code.encode(errors="replace")}, ("python", entry), entry, tuple(script.cells))
    inline = declared.inline(code)
    _check_syntax(repro, options, inline.requires_python)
    found, notices = declared.parse([*inline.dependencies, *_installed(script, beside or {})])
    repro = replace(repro, requirements=found, notices=tuple(dict.fromkeys([*script.notices, *notices])), stated=stated)
    if options.command:
        return commands.with_command(repro, options.command, Project())
    if commands.holds_only_tests(repro.files[entry]):
        notice = f"{name} holds tests that nothing calls, so it runs under pytest."
        return commands.with_command(replace(repro, notices=(*repro.notices, notice)), entry, Project())
    return repro


def _script(name: str, suffix: str, text: str, blocks: tuple[int, ...]) -> tuple[cells.Script, tuple[Statement, ...]]:
    stated: tuple[Statement, ...] = ()
    is_markdown = suffix in (".md", ".markdown")
    if suffix == ".ipynb" or (re.match(r"\s*\{", text) and '"cell_type"' in text):
        script = cells.to_script(cells.notebook_cells(text, name), Echo.ALL)
    elif source.is_too_long(text) and suffix in (".py", ""):
        notice = f"{name} is too long to check for syntax errors, and only imports at the start of a line were read."
        return cells.Script([source.declaring_utf8(text)], notices=[notice]), ()
    elif not is_markdown and (plain := _as_python(suffix, text)):
        script = plain
        if suffix != ".py":
            _supply_imports(script)
    else:
        from bisector.repro import bug_report

        report = bug_report.read(text, name, blocks)
        script, stated = report.script, report.stated
        _supply_imports(script)
    if script.cells and re.search(r"(?<![\w.])display\(", script.code):
        script.prepend(["display = print"])
    return script, stated


def _as_python(suffix: str, text: str) -> cells.Script | None:
    """The text as a script, if it is one or is meant as one. A script with an error must never be read as a report."""
    if source.is_too_long(text):
        return None
    script = cells.to_script([(1, text)], Echo.NOTHING)
    script.cells.clear()
    if source.parses(script.code):
        return script
    if re.search(r"(?m)^(```|~~~)", text) and not re.match(r"""\s*[rR]?["']{3}""", text):
        return None
    starts_like_code = re.match(r"\s*(import|from|def|class) |\s*#", text)
    is_meant = suffix == ".py" or (not suffix and starts_like_code) or re.match(r"""\s*([rR]?["']{3}|#!)""", text)
    return script if is_meant else None


def _supply_imports(script: cells.Script) -> None:
    if source.parses(script.code) and (missing := list(names.missing_imports(source.parse(script.code)).values())):
        script.prepend(missing)
        script.notices.append(f"Supplied {', '.join(f'`{line}`' for line in missing)}, which the code lacks.")


def _installed(script: cells.Script, beside: Mapping[str, bytes]) -> list[str]:
    """What the script's pip lines install. What cannot be followed is added to its notices."""
    lines, files = list(script.installs.requirements), {**beside, **script.written}
    for path in script.installs.files:
        if str(PurePosixPath(path)) in files:
            lines += declared.in_file(files, path)
        else:
            script.notices.append(
                f"`pip install -r {path}` was not followed, since that file is not part of the repro. Pass the folder "
                "that holds both, or add its packages with --with."
            )
    script.notices += [f"Ignored pip's option {option} and its value." for option in script.installs.ignored]
    return lines


def from_project(name: str, files: Mapping[str, bytes], options: Options) -> Repro:
    left_out = files.left_out if isinstance(files, Files) else ()
    # Zipping a folder wraps its files in it, and a command may be meant for either level.
    tops = {path.partition("/")[0] for path in files}
    if (
        len(tops) == 1
        and tops.isdisjoint(files)
        and not re.search(rf"\b{re.escape(min(tops))}[/.](?!py)", options.command or "")
    ):
        files = without_top_folder(files)
        left_out = tuple(replace(one, path=one.path.removeprefix(f"{min(tops)}/")) for one in left_out)
    if not files:
        raise InputError(f"{name} holds no files.", "repro")
    if masked := declared.masked_locks(files):
        files = {**files, **masked}
    described = project.read(files)
    found, notices = declared.parse(described.expanded(described.dependencies))
    notices += (f"Masked what may be passwords or tokens in {', '.join(masked)}.",) if masked else ()
    repro = Repro(name, files, (), requirements=found, notices=notices, left_out=left_out)
    chosen = options.command.strip() if options.command else commands.only_script(name, files, described)
    if chosen in files and chosen.endswith(".ipynb"):
        notebook = from_file(chosen, files[chosen], options.model_copy(update={"command": None}), beside=files)
        return replace(
            notebook,
            name=name,
            files=merged(files, notebook.files),
            requirements=found + notebook.requirements,
            notices=notices + notebook.notices,
            left_out=left_out,
        )
    return with_inline_metadata(commands.with_command(repro, chosen, described), options, described)


def with_inline_metadata(repro: Repro, options: Options, described: Project) -> Repro:
    """A project with what its script declares, once that script is known to compile."""
    inline = declared.inline(source.decode_python(repro.files[repro.entry], repro.entry) if repro.entry else "")
    _check_syntax(repro, options, inline.requires_python or described.requires_python)
    found, notices = declared.parse(inline.dependencies)
    return replace(repro, requirements=repro.requirements + found, notices=repro.notices + notices)


def _check_syntax(repro: Repro, options: Options, requires_python: str) -> None:
    """With this Python, so not if the repro is meant for a newer one."""
    own = sys.version_info.minor
    if options.python:
        is_for_newer = int(options.python[2:]) > own
    else:
        is_for_newer = not any(allows(requires_python, f"3.{minor}") for minor in range(own + 1))
    if repro.entry is None or is_for_newer:
        return
    code = source.decode_python(repro.files[repro.entry], repro.entry)
    try:
        if not source.is_too_long(code):
            source.parse(code, compiling=True)
    except SyntaxError as error:
        line = error.lineno or 1
        where = repro.place(repro.entry, line) if repro.cells else f"line {line}"
        name = repro.name if len(repro.files) == 1 else repro.entry
        problem = f"{name} has a syntax error at {where}: {error.msg}."
        if isinstance(error, IndentationError) and not re.search(r"(?m):[ \t]*\n+[ \t]+\S", code):
            problem += (
                " Its indentation was lost, as when code is copied from a web page. Copy it from the raw text, or "
                "indent it again."
            )
        raise InputError(problem, "repro") from None

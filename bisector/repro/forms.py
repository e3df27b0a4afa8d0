"""From the bytes that a user hands over to a repro that can run."""

import re
import shlex
import sys
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import PurePosixPath

from bisector.errors import InputError
from bisector.repro import archive, cells, declared, source
from bisector.repro.bundle import Repro
from bisector.spec import Options

_PREFERRED_SCRIPTS = ("repro.py", "train.py", "main.py")


@dataclass(frozen=True)
class Given:
    """A repro as it was handed over: one file's bytes, or a project's files. `blocks` picks from a bug report."""

    name: str
    content: bytes | dict[str, bytes]
    blocks: tuple[int, ...] = ()

    def read(self, options: Options) -> Repro:
        if isinstance(self.content, dict):
            return from_project(self.name, self.content, options)
        return from_file(self.name, self.content, options, self.blocks)


def from_file(name: str, content: bytes, options: Options, blocks: tuple[int, ...] = ()) -> Repro:
    name = re.sub(r"[\x00-\x1f\ud800-\udfff]", "", name.replace("\\", "/").rsplit("/", 1)[-1])[-120:] or "repro"
    suffix = PurePosixPath(name).suffix.lower()
    if suffix == ".zip" or content.startswith(b"PK\x03\x04"):
        return from_project(name, archive.read_zip(content), options)
    archive.Allowance().take(name, len(content))
    text = source.decode(content, name)
    if not text.strip():
        raise InputError(f"{name} is empty.", "repro")

    script = cells.to_script([(1, text)]) if not text.lstrip().startswith("{") else None
    if suffix == ".ipynb" or (script is None and '"cell_type"' in text):
        script = cells.to_script(cells.notebook_cells(text, name))
    elif script and suffix not in (".md", ".markdown") and (source.parses(script.code) or _means_python(suffix, text)):
        script.cells.clear()
    else:
        from bisector.repro.bug_report import python_blocks

        script = cells.to_script(python_blocks(text, name, blocks))
        last = script.code.strip().rpartition("\n")[2].strip()[:80]
        script.notices.append(f"Running the Python in {name}, which ends with {last!r}.")
    if re.search(r"(?<![\w.])display\(", script.code) and script.cells:
        script.lines.insert(0, "display = print")
        script.cells = [(line + 1, number) for line, number in script.cells]

    stem = PurePosixPath(name).stem
    # Saved as torch.py or random.py, a script would import itself.
    shadows = stem in sys.stdlib_module_names or re.search(rf"(?m)^\s*(import|from)\s+{re.escape(stem)}\b", text)
    entry = f"{stem}.py" if re.match(r"\w", stem) and not shadows else "repro.py"
    repro = Repro(name, {entry: script.code.encode(errors="replace")}, ("python", entry), entry, tuple(script.cells))
    _check_syntax(repro, options)
    found, notices = declared.parse([*declared.inline(script.code), *script.requirements])
    repro = replace(repro, requirements=found, notices=tuple(dict.fromkeys([*script.notices, *notices])))
    return _with_command(repro, options.command) if options.command else repro


def _means_python(suffix: str, text: str) -> bool:
    if re.search(r"(?m)^\s*(```|~~~)", text):
        return False
    return suffix == ".py" or (not suffix and bool(re.match(r"\s*(import|from|def|class) |\s*#", text)))


def from_project(name: str, files: dict[str, bytes], options: Options) -> Repro:
    # Zipping a folder wraps its files in it, and a command may be meant for either level.
    tops = {path.partition("/")[0] for path in files}
    if (
        len(tops) == 1
        and tops.isdisjoint(files)
        and not re.search(rf"\b{re.escape(min(tops))}[/.](?!py)", options.command or "")
    ):
        files = {path.partition("/")[2]: content for path, content in files.items()}
    if not files:
        raise InputError(f"{name} holds no files.", "repro")
    found, notices = declared.parse(declared.in_project(files))
    repro = Repro(name, files, (), requirements=found, notices=notices)
    chosen = options.command.strip() if options.command else _only_script(name, files)
    if chosen in files and chosen.endswith(".ipynb"):
        notebook = from_file(chosen, files[chosen], options.model_copy(update={"command": None}))
        return replace(
            notebook,
            name=name,
            files=files | notebook.files,
            requirements=found + notebook.requirements,
            notices=notices + notebook.notices,
        )
    repro = _with_command(repro, chosen)
    _check_syntax(repro, options)
    inline = declared.inline(source.decode(files[repro.entry], repro.entry)) if repro.entry else []
    return replace(repro, requirements=repro.requirements + declared.parse(inline)[0])


def _only_script(name: str, files: dict[str, bytes]) -> str:
    scripts = sorted(p for p in files if p.endswith((".py", ".ipynb")) and not p.endswith(("__init__.py", "setup.py")))
    preferred = [path for path in scripts if path in _PREFERRED_SCRIPTS]
    if len(scripts) == 1 or len(preferred) == 1:
        return (preferred or scripts)[0]
    found = f"It holds {', '.join(scripts[:10])}." if scripts else "It holds no script."
    raise InputError(f'Say how to run {name} with --command, such as --command "python train.py". {found}', "command")


def _with_command(repro: Repro, command: str) -> Repro:
    command = command.strip()
    if command in repro.files and command.endswith(".py"):
        command = shlex.join(["pytest" if PurePosixPath(command).name.startswith("test_") else "python", command])
    elif re.match(r"[^\s:]+\.py::", command):
        command = shlex.join(["pytest", command])
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"--command cannot be read: {error}.", "command") from None
    if not words:
        raise InputError("--command is empty.", "command")
    scripts = [str(PurePosixPath(path)) for word in words if (path := word.partition("::")[0]).endswith(".py")]
    modules = [word.replace(".", "/") + ".py" for flag, word in pairwise(words) if flag == "-m"]
    entry = next((path for path in scripts + modules if path in repro.files), None)
    if scripts and entry is None and "cd" not in words:
        held = ", ".join(sorted(path for path in repro.files if path.endswith(".py"))[:10])
        raise InputError(f"--command names {scripts[0]}, which is not in {repro.name}. It holds {held}.", "command")
    needs = ("pytest",) if "pytest" in words[:3] else ()
    return replace(repro, command=("/bin/sh", "-c", command), entry=entry, requirements=repro.requirements + needs)


def _check_syntax(repro: Repro, options: Options) -> None:
    newer_python = options.python and int(options.python[2:]) > sys.version_info.minor
    if repro.entry is None or newer_python:
        return
    try:
        source.parse(source.decode(repro.files[repro.entry], repro.entry))
    except SyntaxError as error:
        where = repro.place(repro.entry, error.lineno or 1) if repro.cells else f"line {error.lineno or 1}"
        name = repro.name if len(repro.files) == 1 else repro.entry
        raise InputError(f"{name} has a syntax error at {where}: {error.msg}.", "repro") from None

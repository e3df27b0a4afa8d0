"""Notebook cells to one plain script. Each line of a cell stays one line, so errors can point at the cell."""

import ast
import io
import json
import re
import tokenize
from collections.abc import Iterable
from dataclasses import dataclass, field

from bisector.errors import InputError, TooLargeError
from bisector.repro import source
from bisector.repro.echo import Echo, definitions, echoing
from bisector.repro.pip_lines import Installs

_MAGIC = re.compile(r"(\s*)(?:(\w+)\s*=\s*(?=!(?!=)))?(!(?!=)|%(?=[a-z]))\s*(.*)")
_EXPORTED = re.compile(r"(\s*)get_ipython\(\)\.(system|run_line_magic|magic)(\(.*\))\s*$")
_PIP = re.compile(r"(?:(?:\S*python[\d.]*|\{sys\.executable\}) -m |uv )?pip[\d.]*\s+(?:-\S+\s+)*install\s+(.*)")
_DROPPED_COMMAND = re.compile(r"(sudo|apt|apt-get|conda|mamba|uv|pip[\d.]*|nvidia-smi|nvcc|tensorboard)\b|.* -m pip\b")
_COLAB = re.compile(r"(\s*)(from google\.colab\b|import google\.colab\b|drive\.mount\(|from __future__ import)")
# JSON takes up to 100 bytes of memory for each value.
_MOST_VALUES = 2_000_000
_TRANSPARENT_CELL_MAGICS = {"time", "timeit", "capture", "prun", "python", "python3"}


@dataclass
class Script:
    lines: list[str] = field(default_factory=list)
    cells: list[tuple[int, int]] = field(default_factory=list)
    installs: Installs = field(default_factory=Installs)
    written: dict[str, bytes] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)

    @property
    def code(self) -> str:
        return "\n".join(self.lines).rstrip("\n") + "\n"

    def prepend(self, lines: list[str]) -> None:
        place = 1 if "__future__" in self.lines[0] else 0
        self.lines[place:place] = lines
        self.cells = [(line + len(lines), number) for line, number in self.cells]


def notebook_cells(text: str, name: str) -> list[tuple[int, str]]:
    """(position among all cells, code) of the code cells, for formats 3 and 4."""
    if sum(map(text.count, ",[{")) > _MOST_VALUES:
        raise TooLargeError(f"{name} is over the limit of {_MOST_VALUES:,} JSON values. Clear its outputs.", "repro")
    try:
        notebook = json.loads(text, strict=False)
        cells = notebook["cells"] if "cells" in notebook else notebook["worksheets"][0]["cells"]
        language = notebook.get("metadata", {}).get("language_info", {}).get("name", "python")
        code = [
            (number, re.sub(r"\r\n?", "\n", "".join(cell.get("source") or cell.get("input") or "")))
            for number, cell in enumerate(cells, start=1)
            if cell["cell_type"] == "code"
        ]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{name} is not a Jupyter notebook that can be read ({error}).", "repro") from None
    for number, cell in enumerate(cells, start=1):
        if cell["cell_type"] not in ("code", "markdown", "raw", "heading"):
            raise InputError(f"Cell {number} of {name} has the unknown type {cell['cell_type']!r}.", "repro")
    if language != "python":
        raise InputError(f"{name} is a notebook in {language}, not Python.", "repro")
    if not any(cell.strip() for _, cell in code):
        raise InputError(f"{name} has no code cells.", "repro")
    if source.is_too_long("\n".join(cell for _, cell in code)):
        raise TooLargeError(f"The code in {name} is too long to read. Pass its data with --data.", "repro")
    return code


def to_script(cells: Iterable[tuple[int, str]], echo: Echo) -> Script:
    """A plain script is passed as one cell."""
    script = Script()
    for number, cell in cells:
        script.cells.append((len(script.lines) + 1, number))
        script.lines += _cell(cell, script, echo)
    if needed := definitions(script.code):
        script.prepend(needed)
    return script


def _cell(cell: str, script: Script, echo: Echo) -> list[str]:
    header, _, body = cell.lstrip("\n").partition("\n")
    if not header.startswith("%%"):
        return echoing(_lines(source.tidy(cell), script), cell.split("\n"), echo)
    magic, *arguments = header[2:].split() or [""]
    if magic in _TRANSPARENT_CELL_MAGICS:
        lines = _lines(source.tidy(body), script)
        return ["", *echoing(lines, body.split("\n"), echo if (echo, magic) == (Echo.ALL, "time") else Echo.NOTHING)]
    if magic in ("writefile", "file") and arguments:
        script.written[arguments[-1]] = body.encode(errors="replace")
        return [
            f"with open({arguments[-1]!r}, {'a' if '-a' in arguments else 'w'!r}) as _f: _f.write({body + chr(10)!r})"
        ]
    if magic in ("bash", "sh", "shell"):
        commands = body.replace("\\\n", " ").split("\n")
        kept = "\n".join(line for line in commands if not _is_dropped(line.strip(), script))
        return [f"__import__('subprocess').call({kept!r}, shell=True)"]
    script.notices.append(f"Dropped the %%{magic} cell.")
    return ["pass"]


def _lines(cell: str, script: Script) -> list[str]:
    lines: list[str] = []
    pending = iter(cell.split("\n"))
    statement = scanned = 0
    is_python = source.parses(cell)
    for line in pending:
        typed, line = line, _unexported(line)
        found = None if is_python and line == typed else _MAGIC.fullmatch(line)
        found = found or _COLAB.match(line)
        scanned += sum(map(len, lines[statement:])) + len(lines) - statement if found else 0
        if scanned > source.MAX_PARSED_CHARACTERS:
            raise TooLargeError(
                "The code has too many lines that start with % or ! inside a bracket or string.", "repro"
            )
        # `% x` or `!= y` may just continue an expression, or sit in a string.
        if not found or not _is_complete(lines[statement:]):
            lines.append(line)
            continue
        if found.re is _COLAB:
            if "__future__" in line and not script.lines:
                lines.append(line)
                continue
            script.notices.append(f"Dropped `{line.strip()}`.")
            lines.append(f"{found[1]}pass")
            continue
        indent, target, sign, text = found.groups()
        while text.endswith("\\"):
            text = text[:-1] + next(pending, "")
            lines.append("")
        lines.append(indent + _magic(target, sign, text, script))
        statement = len(lines)
    return lines


def _unexported(line: str) -> str:
    """Exporting a notebook as a script turns its magics into get_ipython() calls."""
    if not (found := _EXPORTED.fullmatch(line)):
        return line
    try:
        arguments = ast.literal_eval(found[3])
        text = arguments if isinstance(arguments, str) else " ".join(arguments)
    except (ValueError, SyntaxError, TypeError):
        return line
    return f"{found[1]}{'!' if found[2] == 'system' else '%'}{text}"


def _is_complete(lines: list[str]) -> bool:
    text = "".join(line.lstrip() + "\n" for line in lines)
    try:
        for _ in tokenize.generate_tokens(io.StringIO(text).readline):
            pass
    except (tokenize.TokenError, SyntaxError):
        return False
    return True


def _magic(target: str | None, sign: str, text: str, script: Script) -> str:
    name, _, rest = text.partition(" ")
    rest = rest.strip()
    if sign == "%" and name == "time" and rest:
        return rest
    if sign == "%" and name == "env" and (setting := re.fullmatch(r"(\w+)[= ]\s*(.*)", rest)):
        return f"__import__('os').environ[{setting[1]!r}] = {setting[2]!r}"
    if sign == "%" and name == "cd" and rest and not rest.startswith("/content"):
        return f"__import__('os').chdir({rest!r})"
    if sign == "%" and name not in ("pip", "mkdir", "ls", "rm", "cp", "mv"):
        script.notices.append(f"Dropped `%{text}`.")
        return "pass"
    if _is_dropped(text, script):
        return f"{target} = []" if target else "pass"
    if target:
        return f"{target} = __import__('subprocess').getoutput({text!r}).splitlines()"
    # Jupyter ignores a command's failure, but when the command is the training, its failure is the result.
    call = "check_call" if re.match(r"python|torchrun|pytest", text) else "call"
    return f"__import__('subprocess').{call}({text!r}, shell=True)"


def _is_dropped(command: str, script: Script) -> bool:
    """Installers cannot run in a read-only environment; what pip would install becomes requirements."""
    if installs := [found for part in re.split(r"&&|;\s", command) if (found := _PIP.fullmatch(part.strip()))]:
        for install in installs:
            script.installs.read(install[1])
        return True
    if _DROPPED_COMMAND.match(command):
        script.notices.append(f"Dropped `!{command}`.")
        return True
    return False

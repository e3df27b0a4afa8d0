"""A name for a pasted repro, so that a list of them can be told apart."""

import re
import sys

_READ_CHARACTERS = 20_000
_MOST_LETTERS = 48
# In order of preference: a docstring, a heading or a comment at the top, and a definition.
_SOURCES = (
    r"""\A(?:\s*\#.*\n)*+\s*[rR]?(?:"{3}|'{3})\s*(.+)""",
    r"\A(?:\s*\#(?:!|.*coding[:=]).*\n)*+\s*\#+[ \t]*(?!/// )(.+)",
    r"(?m)^(?:class|def) (?!main\b)(\w+)",
)


def name_for(text: str) -> str | None:
    start = text[:_READ_CHARACTERS]
    for pattern in _SOURCES:
        found = re.search(pattern, start)
        if found and (words := re.findall(r"\w+", found[1].lower())):
            name = "-".join(words)
            if len(name) > _MOST_LETTERS:
                name = name[: _MOST_LETTERS + 1].rsplit("-", 1)[0]
            return f"{name}.py"
    modules = re.findall(r"(?m)^(?:import|from) (\w{1,30})", start)
    libraries = [module for module in dict.fromkeys(modules) if module not in sys.stdlib_module_names]
    return f"{'-'.join(libraries[:2])}-repro.py" if libraries else None

"""The Python in a bug report, without its tracebacks and version dumps."""

import ast
import re

from markdown_it import MarkdownIt

from bisector.errors import InputError
from bisector.repro import cells, source

_PYTHON = {"", "python", "python3", "py", "pycon", "ipython", "ipython3"}
_STATEMENT = re.compile(r"(?m)^(import \w|from [\w.]+ import |def \w+\(|class \w+[(:]|for \w.* in .*:$)")
_PIP_LINE = re.compile(r"(?m)^\s*[$!%]?\s*(pip3? install .*)$")


def _tree(block: str) -> ast.Module | None:
    """The block's syntax tree if it is code that does something; `torch==1.7` and `OS: Linux` parse too."""
    try:
        tree = source.parse(cells.to_script([(1, block)]).code)
    except SyntaxError:
        return None
    acts = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef, ast.Assign, ast.Assert, ast.For, ast.With)
    calls = any(isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) for node in tree.body)
    does = calls or any(isinstance(node, (*acts, ast.If, ast.While, ast.Try, ast.AugAssign)) for node in tree.body)
    # `tensor([1., 2.])` is output.
    return tree if does and not re.match(r"\s*(tensor|array|torch\.Size)\(", block) else None


def _is_broken_code(block: str) -> bool:
    """Such a block stays in, so that its syntax error is reported: without it, the repro would be another program."""
    return bool(_STATEMENT.search(block)) and not re.search(r'(?m)^\s*(Traceback|File ".*", line \d)', block)


def _unfenced(text: str) -> list[str]:
    """In plain text: from the first import to the last paragraph with which the code still parses."""
    start = re.search(r"(?m)^[ \t]*(>>> )?(import \w|from [\w.]+ import )", text)
    paragraphs = re.split(r"(?<=\n)(?=\s*\n|Traceback)", text[start.start() :])[:500] if start else []
    for end in range(len(paragraphs), 0, -1):
        if _tree(code := "".join(paragraphs[:end])):
            return [code]
    return []


def _imported(tree: ast.Module) -> set[str]:
    return {ast.unparse(node) for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)}


def _stands_alone(tree: ast.Module, earlier: list[ast.Module]) -> bool:
    """Whether a block repeats the imports of the earlier ones and uses nothing that they define."""

    def bound(module: ast.Module) -> set[str]:
        nodes = list(ast.walk(module))
        names = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        return names | {n.name for n in nodes if isinstance(n, ast.FunctionDef | ast.ClassDef)}

    needed = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} - bound(tree)
    repeats = any(_imported(tree) & _imported(other) for other in earlier)
    return repeats and not any(needed & bound(other) for other in earlier)


def python_blocks(text: str, name: str, chosen: tuple[int, ...] = ()) -> list[tuple[int, str]]:
    """(number, code) of the blocks that make up the repro, after a block 0 of the report's pip lines."""
    tokens = [
        token for token in MarkdownIt().disable("html_block").parse(text) if token.type in ("fence", "code_block")
    ]
    fenced = [(token.info.strip().lower(), token.content) for token in tokens if token.type == "fence"]
    blocks = [code for language, code in fenced if language in _PYTHON and (_tree(code) or _is_broken_code(code))]
    indented = [token.content for token in tokens if token.type == "code_block" and _tree(token.content)]
    unindented = re.search(r"(?m)^(>>> )?(import|from) \w", text)
    blocks = blocks or (_unfenced(text) if unindented or not indented else indented)
    if not blocks:
        raise InputError(f"{name} holds no Python code. Put the repro in a ```python block.", "repro")

    listing = "; ".join(f"{n}: {code.strip().splitlines()[-1].strip()[:50]!r}" for n, code in enumerate(blocks, 1))
    if any(not 1 <= number <= len(blocks) for number in chosen):
        raise InputError(f"--block must be from 1 to {len(blocks)}. The blocks end with {listing}.", "block")
    trees = [tree for code in blocks if (tree := _tree(code))]
    if not chosen and any(_stands_alone(tree, trees[:n]) for n, tree in enumerate(trees)):
        raise InputError(
            f"{name} holds {len(blocks)} Python blocks that look like separate scripts. They end with {listing}. "
            "Choose with --block N, once for each block to run.",
            "block",
        )
    installs = "\n".join(f"!{line}" for _, code in fenced if code not in blocks for line in _PIP_LINE.findall(code))
    return [(0, installs)] * bool(installs) + [(n, blocks[n - 1]) for n in chosen or range(1, len(blocks) + 1)]

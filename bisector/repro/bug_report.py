"""The Python in a bug report, without its tracebacks and version dumps."""

import ast
import re
from dataclasses import dataclass, replace

from markdown_it import MarkdownIt

from bisector.errors import InputError, TooLargeError
from bisector.repro import cells, names, source, stated, unfenced
from bisector.repro.bundle import Statement
from bisector.repro.echo import Echo

MAX_BYTES = 10**6
_MOST_LINES = 20_000
_MOST_BLOCKS = 100
_PYTHON = {"python", "python3", "py", "py3", "pycon", "ipython", "ipython3"}
_STATEMENT = re.compile(r"(?m)^\s*(import \w|from [\w.]+ import |def \w+\(|class \w+[(:]|for \w.* in .*:$)")
_PIP_LINE = re.compile(r"(?m)^[ \t]*[$!%]?[ \t]*(pip3? install .*)$")
_COLAB = re.compile(r"colab\.research\.google\.com|kaggle\.com/code")
_WORKAROUND = re.compile(r"(?i)\W*(?:(?:an?|my|the|as|current|possible|temporary) )*work-?around\b")
_OUTPUT = re.compile(r"(?i)\W*(?:the )?(?:output|result|expected|actual)")
_DOWNLOAD = "Open it, download it (File > Download > .ipynb), and pass that file."


@dataclass(frozen=True)
class Report:
    script: cells.Script
    stated: tuple[Statement, ...]


def _tree(block: str) -> ast.Module | None:
    """The block's syntax tree if it is code that does something; `torch==1.7` and `OS: Linux` parse too."""
    try:
        tree = source.parse(cells.to_script([(1, block)], Echo.NOTHING).code)
    except SyntaxError:
        return None
    acts = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef, ast.Assign, ast.Assert, ast.For, ast.With)
    calls = any(isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) for node in tree.body)
    does = calls or any(isinstance(node, (*acts, ast.If, ast.While, ast.Try, ast.AugAssign)) for node in tree.body)
    # `tensor([1., 2.])` is output.
    return tree if does and not re.match(r"\s*(tensor|array|torch\.Size)\(", block) else None


def _is_code(block: str, *, marked: bool = False) -> bool:
    """Broken code counts, so that its syntax error is reported: without it, the repro would be another program."""
    if _tree(block):
        return True
    if re.search(r'(?m)^\s*(Traceback|File ".*", line \d|-+> +\d+ |\w*(Error|Exception|Warning): )', block):
        return False
    statements = sum(map(unfenced.is_statement, block.split("\n")))
    return bool(_STATEMENT.search(block)) or (not source.parses(block) and statements >= (1 if marked else 2))


def _before_output(block: str) -> str:
    """A traceback may follow the code in the same block. In a session, `source.tidy` drops it."""
    if any(map(source.is_prompt, block.split("\n"))) or source.parses(block):
        return block
    return re.split(r"(?m)^(?:Traceback \(most|-{20,}$|\w*(?:Error|Exception): )", block, maxsplit=1)[0]


def _imported(tree: ast.Module) -> set[str]:
    return {ast.unparse(node) for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)}


def _stands_alone(tree: ast.Module, earlier: list[ast.Module]) -> bool:
    """Whether a block repeats the imports of the earlier ones and uses nothing that they define."""
    repeats = any(_imported(tree) & _imported(other) for other in earlier)
    return repeats and not any(names.unbound(tree) & names.bound(other) for other in earlier)


def _fragments(trees: dict[int, ast.Module]) -> dict[int, str]:
    """Blocks quoted from a larger program, each with a name that it lacks. One that a later block needs is kept."""
    everywhere = set().union(*map(names.bound, trees.values()))
    if "*" in everywhere:
        return {}
    lacking = {}
    for number, tree in trees.items():
        lacking[number] = names.unbound(tree) - (everywhere - {"self"}) - names.missing_imports(tree).keys()
    whole = [n for n, tree in trees.items() if not lacking[n] and len(_imported(tree)) < len(tree.body)]
    return {
        number: min(lacking[number], key=lambda name: (name != "self", name))
        for number, tree in trees.items()
        if lacking[number]
        and whole
        and (number < max(whole) or "self" in lacking[number])
        and not any(names.unbound(trees[later]) & names.bound(tree) for later in whole if later > number)
    }


def _last_line(code: str) -> str:
    return repr(code.strip().rpartition("\n")[2].strip()[:60])


def _blocks(text: str) -> tuple[list[str], list[str], dict[int, str]]:
    """(the Python blocks, the other blocks, why some Python blocks are no part of the repro, by their numbers)."""
    tokens = MarkdownIt("zero").enable(["fence", "list", "blockquote"]).parse(text)
    blocks: list[str] = []
    others, asides, label = [], {}, ""
    for token in tokens:
        if token.type == "inline":
            label = token.content.rpartition("\n")[2]
        elif token.type == "fence":
            language, code = token.info.strip().lower(), _before_output(token.content)
            if language not in ("", *_PYTHON) or not _is_code(code, marked=bool(language)):
                others.append(token.content)
            else:
                if blocks and (aside := _aside(label, code)):
                    asides[len(blocks) + 1] = aside
                blocks.append(code)
            label = ""
    for code in () if blocks else unfenced.blocks(text):
        (blocks if _is_code(code) else others).append(code)
    return blocks, others, asides


def _aside(label: str, code: str) -> str | None:
    if _WORKAROUND.match(label):
        return "it is called a workaround"
    # Such as `KMeans(n_clusters=1)`.
    if _OUTPUT.match(label) and re.fullmatch(r"\s*[A-Z]\w*\(.*\)\s*", code, re.DOTALL):
        return "it is called output"
    return None


def read(text: str, name: str, chosen: tuple[int, ...] = ()) -> Report:
    """Its blocks become cells, after a cell 0 of the report's pip lines."""
    if len(text) > MAX_BYTES or text.count("\n") > _MOST_LINES or source.is_too_long(text):
        raise TooLargeError(
            f"{name} is too long for a bug report. Save its code as a .py file, and pass that.", "repro"
        )
    blocks, others, asides = _blocks(text)
    if not blocks and _COLAB.search(text):
        raise InputError(f"{name} holds no Python code, but links to a Colab or Kaggle notebook. {_DOWNLOAD}", "repro")
    if not blocks:
        raise InputError(f"{name} holds no Python code. Put the repro in a ```python block.", "repro")
    if len(blocks) > _MOST_BLOCKS:
        raise TooLargeError(f"{name} is over the limit of {_MOST_BLOCKS} Python blocks.", "repro")

    listing = "; ".join(f"{number}: {_last_line(code)}" for number, code in enumerate(blocks, 1))
    if any(not 1 <= number <= len(blocks) for number in chosen):
        raise InputError(f"--block must be from 1 to {len(blocks)}. The blocks end with {listing}.", "block")
    trees = {number: tree for number, code in enumerate(blocks, 1) if (tree := _tree(code))}
    trees = {number: tree for number, tree in trees.items() if number not in asides}
    lacking = {number: f"it uses `{name}`, which nothing defines" for number, name in _fragments(trees).items()}
    left_out = {} if chosen else asides | lacking
    kept = [tree for number, tree in trees.items() if number not in left_out]
    if not chosen and any(_stands_alone(tree, kept[:place]) for place, tree in enumerate(kept)):
        raise InputError(
            f"{name} holds {len(blocks)} Python blocks that look like separate scripts. They end with {listing}. "
            "Choose with --block N, once for each block to run.",
            "block",
        )
    numbers = chosen or [number for number in range(1, len(blocks) + 1) if number not in left_out]
    installs = "\n".join(f"!{line}" for content in others for line in _PIP_LINE.findall(content))
    numbered = [(number, blocks[number - 1]) for number in numbers]
    script = cells.to_script([(0, installs), *numbered] if installs else numbered, Echo.ALL_BUT_A_CALL)
    ending = _last_line(source.tidy(numbered[-1][1]))
    script.notices.append(f"Running the Python in {name}, which ends with {ending}.")
    script.notices += [
        f"Left out block {number}, which ends with {_last_line(blocks[number - 1])}: {why}. --block N chooses blocks."
        for number, why in left_out.items()
    ]
    script.notices += [
        f"Left out the lines that end with {_last_line(content)}, which are not valid Python."
        for content in others
        if unfenced.is_statement(content.lstrip().partition("\n")[0]) and not source.parses(source.tidy(content))
    ][:_MOST_BLOCKS]
    if _COLAB.search(text):
        script.notices.append(f"{name} also links to a Colab or Kaggle notebook, which was not read. {_DOWNLOAD}")
    code_lines = dict.fromkeys(line.strip() for code in blocks for line in code.split("\n"))
    prose = "\n".join(line for line in text.split("\n") if line.strip() not in code_lines)
    commented = stated.statements("\n".join(line for line in code_lines if "#" in line))
    return Report(script, (*stated.statements(prose), *(replace(each, in_comment=True) for each in commented)))

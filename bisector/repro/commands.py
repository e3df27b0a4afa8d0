"""The command that starts a repro, and the file that it runs."""

import ast
import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import PurePosixPath

from bisector.errors import InputError
from bisector.repro import source
from bisector.repro.bundle import Repro
from bisector.repro.project import Project

_PREFERRED_SCRIPTS = ("repro.py", "train.py", "main.py")
_LAUNCHER = re.compile(r"(uv|poetry|pdm|pipenv)\s+run\s+((--frozen|--locked|--no-sync|--quiet|-q|--)\s+)*")
_FIXTURES = {"tmp_path", "tmpdir", "monkeypatch", "capsys", "capfd", "caplog", "recwarn", "request", "tmp_path_factory"}


def is_named_like_a_test(path: str) -> bool:
    return bool(re.fullmatch(r"test_.*\.py|.*_test\.py", posixpath.basename(path)))


def runs_pytest(command: Sequence[str]) -> bool:
    return bool(re.search(r"(^|[\s;&|])(pytest|py\.test)(\s|$)", command[-1])) if command else False


def holds_only_tests(content: bytes) -> bool:
    """Whether a file has tests that nothing in it calls, so that as a script it would pass without testing."""
    try:
        tree = source.parse(source.decode_python(content, "the test"))
    except (SyntaxError, InputError):
        return False
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    fixtures = _FIXTURES | {function.name for function in functions if function.decorator_list}
    tests: list[ast.FunctionDef | ast.ClassDef] = [
        function
        for function in functions
        if function.name.startswith("test")
        and (function.decorator_list or fixtures.issuperset(argument.arg for argument in function.args.args))
    ]
    tests += [node for node in tree.body if isinstance(node, ast.ClassDef) and _is_test_class(node)]
    guards = [ast.unparse(n) for n in tree.body if isinstance(n, ast.If) and "__main__" in ast.unparse(n.test)]
    guards += [
        text for n in tree.body if isinstance(n, ast.Expr) and re.match(r"(unittest\.)?main\(", text := ast.unparse(n))
    ]
    # `pytest.main()` in a script loses the exit code.
    starts_itself = any("pytest" not in guard for guard in guards) or any(test.name in used for test in tests)
    return bool(tests) and not starts_itself


def _is_test_class(node: ast.ClassDef) -> bool:
    is_case = any(ast.unparse(base).endswith("TestCase") for base in node.bases)
    has_tests = any(isinstance(method, ast.FunctionDef) and method.name.startswith("test") for method in node.body)
    return has_tests and (is_case or (node.name.startswith("Test") and not node.bases))


def only_script(name: str, files: Mapping[str, bytes], project: Project) -> str:
    scripts = sorted(p for p in files if p.endswith((".py", ".ipynb")) and not p.endswith(("__init__.py", "setup.py")))
    preferred = [path for path in scripts if path in _PREFERRED_SCRIPTS]
    if len(scripts) == 1 or len(preferred) == 1:
        return (preferred or scripts)[0]
    found = f"It holds {', '.join(scripts[:10])}." if scripts else "It holds no script."
    if project.scripts:
        found += f" Its commands are {', '.join(project.scripts)}."
    raise InputError(f'Say how to run {name} with --command, such as --command "python train.py". {found}', "command")


def _without_launcher(command: str) -> str:
    """A trial's environment is made and active already, so `uv run` and its like have nothing to do."""
    if not (launcher := _LAUNCHER.match(command)):
        return command
    rest = command[launcher.end() :]
    if rest.startswith("-"):
        raise InputError(
            f"Leave `{launcher[0].strip()}` and its options out of the command: Bisector makes the environment itself. "
            "For an extra or a group, use --extra NAME.",
            "command",
        )
    return f"python {rest}" if re.match(r"\S+\.py\s", rest) else rest


def with_command(repro: Repro, command: str, project: Project) -> Repro:
    command = _without_launcher(command.strip())
    if command in repro.files and command.endswith(".py"):
        content = repro.files[command]
        is_test = holds_only_tests(content) or (
            is_named_like_a_test(command) and re.search(rb"(?m)^(async )?(def test|class Test)", content)
        )
        command = shlex.join(["pytest" if is_test else "python", command])
    elif (path := command.partition("::")[0]) != command and (path in repro.files or re.fullmatch(r"\S+\.py", path)):
        command = shlex.join(["pytest", command])
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"--command cannot be read: {error}.", "command") from None
    if not words:
        raise InputError("--command is empty.", "command")
    scripts = [str(PurePosixPath(path)) for word in words if (path := word.partition("::")[0]).endswith(".py")]
    modules = [word for flag, word in pairwise(words) if flag == "-m"]
    modules += [project.scripts[word].partition(":")[0].strip() for word in words if word in project.scripts]
    paths = [
        posixpath.normpath(f"{root}/{module.replace('.', '/')}{ending}")
        for module in modules
        for root in project.roots
        for ending in (".py", "/__main__.py", "/__init__.py")
    ]
    entry = next((path for path in scripts + paths if path in repro.files), None)
    if scripts and entry is None and "cd" not in words:
        held = ", ".join(sorted(path for path in repro.files if path.endswith(".py"))[:10])
        raise InputError(f"--command names {scripts[0]}, which is not in {repro.name}. It holds {held}.", "command")
    needs = ("pytest",) if runs_pytest([command]) else ()
    return replace(repro, command=("/bin/sh", "-c", command), entry=entry, requirements=repro.requirements + needs)

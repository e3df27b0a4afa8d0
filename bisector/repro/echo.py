"""Values that a session or a notebook shows without being told to. They are often the very thing that is wrong."""

import ast
from enum import Enum, auto

from bisector.metrics.names import better_by_name
from bisector.repro import source

_SHOW = "__import__('sys').displayhook("
# Many calls give a library's own object, such as an estimator or a plot, whose repr changes harmlessly.
# Each imports the built-in names that it needs, since a notebook may have a variable called `list` or `type`.
_ONLY_DATA = """def _only_data(value):
    from builtins import all, complex, dict, float, int, list, set, str, tuple, type
    if isinstance(value, (list, tuple, set, dict)):
        parts = value.values() if isinstance(value, dict) else value
        return value if all(part is None or _only_data(part) is part for part in parts) else None
    return value if isinstance(value, (int, float, complex, str)) or hasattr(type(value), "__array__") else None"""
# A cell that ends in `acc` reports a metric, as `print(f"acc={acc!r}")` does.
_AS_A_METRIC = """def _as_a_metric(name, otherwise=lambda value: value):
    from builtins import float, type
    def shown(value):
        number = value.item() if getattr(value, "ndim", 1) == 0 and hasattr(value, "item") else value
        named = type("float", (float,), {"__repr__": lambda _: name + "=" + repr(value)})
        return named(number) if isinstance(number, float) else otherwise(value)
    return shown"""


class Echo(Enum):
    """What is shown of an expression at the end of the code."""

    # As in a script.
    NOTHING = auto()
    # In a bug report, a last call is mostly the one that fails.
    ALL_BUT_A_CALL = auto()
    # As in a notebook. A call is shown only if it gives data.
    ALL = auto()


def definitions(code: str) -> list[str]:
    """The lines that have to come before code from `echoing`."""
    has_a_filter = f"{_SHOW}_" in code
    return f"{_ONLY_DATA}\n{_AS_A_METRIC}".split("\n") if has_a_filter else []


def echoing(lines: list[str], typed: list[str], echo: Echo) -> list[str]:
    """`lines` are the code of `typed`, line for line. In a session, what was followed by output is printed."""
    is_session = any(map(source.is_prompt, typed))
    if (echo is Echo.NOTHING and not is_session) or not source.parses(code := "\n".join(lines)):
        return lines
    body, encoded = source.parse(code).body, [line.encode(errors="replace") for line in lines]
    for node in reversed(body):
        if not isinstance(node, ast.Expr) or isinstance(node.value, ast.Constant) or _prints(node.value):
            continue
        end = node.end_lineno or node.lineno
        rest = encoded[end - 1][node.end_col_offset :]
        if is_session:
            following = "".join(typed[end : end + 1])
            is_shown = bool(following.strip()) and not source.is_prompt(following)
        else:
            counts = echo is Echo.ALL or not isinstance(node.value, ast.Call)
            is_shown = node is body[-1] and counts and not rest.strip().startswith(b";")
        if is_shown:
            encoded[end - 1] = encoded[end - 1][: node.end_col_offset] + b"))" + rest
            first = encoded[node.lineno - 1]
            show = f"{_SHOW}{'' if is_session else _filter_for(node.value)}(".encode()
            encoded[node.lineno - 1] = first[: node.col_offset] + show + first[node.col_offset :]
    return [line.decode() for line in encoded]


def _filter_for(value: ast.expr) -> str:
    """The function that the value goes through before it is shown, if any."""
    only_data = "_only_data" if isinstance(value, ast.Call) else ""
    last = value.func if isinstance(value, ast.Call) else value
    name = last.id if isinstance(last, ast.Name) else last.attr if isinstance(last, ast.Attribute) else ""
    return f"_as_a_metric({name!r}, {only_data})" if better_by_name(name) else only_data


def _prints(value: ast.expr) -> bool:
    return isinstance(value, ast.Call) and ast.unparse(value.func).startswith(("print", "__import__"))

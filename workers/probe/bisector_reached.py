"""The part of the probe that tells which functions of the libraries a run reaches. Only a traced run loads it."""

import sys
import threading

MYPY = False
if MYPY:
    from types import FrameType
    from typing import Any, Callable


def _callers(frame: "FrameType") -> "list[str]":
    """PATH:LINE of each call in the environment's packages that led to this frame."""
    callers = []
    while frame.f_back is not None:
        frame = frame.f_back
        path = frame.f_code.co_filename.partition("/site-packages/")[2]
        if path:
            callers.append(f"{path}:{frame.f_lineno}")
    return callers[:40]


def report_functions(send: "Callable[..., object]") -> None:
    """Report each function when it is first called, and the lines through which it was reached."""
    seen: "set[tuple[str, int, str, bool]]" = set()
    imports: "list[object]" = []

    def on_import(frame: "FrameType", event: str, argument: object) -> "Any":
        if event == "return" and imports:
            imports.pop()
        return on_import

    def on_call(frame: "FrameType", event: str, argument: object) -> "Any":
        code = frame.f_code
        if code.co_name == "_find_and_load":
            imports.append(code)
            return on_import
        key = (code.co_filename, code.co_firstlineno, code.co_name, bool(imports))
        if key not in seen:
            seen.add(key)
            _, inside, path = key[0].partition("/site-packages/")
            if inside:
                send("called", path, 0 if key[2] == "<module>" else -key[1] if imports else key[1])
            if not imports:
                send("through", *_callers(frame))
        return None

    threading.settrace(on_call)
    sys.settrace(on_call)

"""The part of the probe that reports exceptions, and the result of each test."""

MYPY = False
if MYPY:
    from types import TracebackType
    from typing import Any, Callable, Optional


class Failures:
    def __init__(
        self,
        send: "Callable[..., object]",
        before: "Callable[..., None]",
        own_path: "Callable[[str], str]",
        is_root_process: "Callable[[], bool]",
        compared_values: "Callable[[TracebackType], str]",
    ) -> None:
        """`compared_values` tells what a bare assert of the repro compared."""
        self._send, self._before, self._own_path = send, before, own_path
        self._is_root_process, self._compared_values = is_root_process, compared_values

    def _described(self, error: BaseException, traceback: "Optional[TracebackType]") -> "tuple[object, ...]":
        """(type, path, line, message, the values that a bare assert compared, which assert it was)."""
        path, line, last, calls, own = "", 0, traceback, [], ""
        while traceback is not None:
            own = self._own_path(traceback.tb_frame.f_code.co_filename)
            if own:
                path, line = own, traceback.tb_lineno
                calls.append(f"{path}:{line}")
            last, traceback = traceback, traceback.tb_next
        lines = [text.strip() for text in str(error).splitlines() if text.strip()] or [""]
        # A worker's error arrives wrapped in a first line that is the same for every error.
        wrapped = [text for text in lines[1:] if text.partition(":")[0].endswith(("Error", "Exception"))]
        message = wrapped[-1] if wrapped and "Traceback (most recent call last)" in str(error) else lines[0]
        values = (
            self._compared_values(last) if type(error) is AssertionError and not error.args and last and own else ""
        )
        origin = self._which_assert(calls, last, message) if isinstance(error, AssertionError) and last else ""
        return type(error).__name__, path, line, message[:1000], values, origin

    def _which_assert(self, calls: "list[str]", last: "TracebackType", message: str) -> str:
        """The repro's lines that led to it and, if it is a library's and has no message, its text."""
        filename, statement = last.tb_frame.f_code.co_filename, ""
        if not (message or self._own_path(filename)):
            import linecache

            statement = linecache.getline(filename, last.tb_lineno)
        return " ".join([*dict.fromkeys(calls), *statement.split()])[-500:]

    def report(self, error: BaseException, traceback: "Optional[TracebackType]") -> "tuple[object, ...]":
        described = self._described(error, traceback)
        self._send("exception", int(self._is_root_process()), *described)
        return described

    def test_failed(self, name: str, error: BaseException, traceback: "Optional[TracebackType]") -> None:
        """In a test no exception is ever uncaught."""
        self._send("test", name, *self.report(error, traceback))

    def on_pytest_report(self, report: "Any") -> None:
        if report.skipped:
            self._send("test", report.nodeid, "skipped")
        elif report.passed and report.when != "teardown":
            self._send("test", report.nodeid, "passed" if report.when == "call" else "unfinished")

    def on_unittest(self, module: "Any") -> None:
        def reporter(outcome: str) -> "Callable[..., object]":
            return lambda result, test, *_: self._send("test", test.id(), outcome)

        def on_failure(result: object, test: "Any", *arguments: "Any") -> None:
            if arguments[-1]:
                self.test_failed(test.id(), *arguments[-1][1:])

        for name, outcome in (("startTest", "unfinished"), ("addSuccess", "passed"), ("addSkip", "skipped")):
            self._before(module.TestResult, name, reporter(outcome))
        for name in ("addFailure", "addError", "addSubTest"):
            self._before(module.TestResult, name, on_failure)

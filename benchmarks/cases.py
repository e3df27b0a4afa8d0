"""Every real case in examples/cases, through the CLI, against its measured answer."""

import argparse
import json
import os
import subprocess
import sys
import time
import tomllib
from pathlib import Path
from typing import Any

CASES = Path(__file__).parent.parent / "examples" / "cases"


def arguments(folder: Path) -> list[str]:
    """The question alone. A bare case gets only its ends and its `with`; a notebook's requirements have to be found."""
    case = tomllib.loads((folder / "case.toml").read_text())
    repro = next(folder.glob("repro.*"))
    asked = ("good", "bad") if case.get("bare") else ("package", "good", "bad", "metric")
    words = [str(repro), *(f"--{name}={case[name]}" for name in asked if name in case)]
    words += [f"--with={requirement}" for requirement in case["with"] if repro.suffix == ".py"]
    if case["kind"] in ("time", "memory", "change") and not case.get("bare"):
        words.append(f"--judge={case['kind']}")
    return words


def bisect(*words: str) -> tuple[dict[str, Any], float]:
    started = time.monotonic()
    command = [sys.executable, "-m", "cli", "run", *words, "--json"]
    # Commits come from a clone that is passed with --repository, or from a host that is named.
    variables = {"BISECTOR_GIT_HOST_URL": "off", **os.environ}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if not done.stdout:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout), time.monotonic() - started


def _is_right(case: dict[str, Any], result: dict[str, Any]) -> bool:
    """Where the explanation gives no name, it gives no wrong one."""
    culprit, operation = result["culprit"] or {}, (result["diagnosis"] or {}).get("operation") or {}
    commit = culprit.get("commit")
    return (
        result["suspects"] == case.get("suspects", [case["expect"]])
        and culprit.get("package", case["culprit"]) == case["culprit"]
        and (not commit or "commit" not in case or case["commit"] in (*commit["suspects"], commit["picked_from"]))
        and operation.get("name") in (None, case.get("operation"))
    )


def _traced_to(result: dict[str, Any]) -> list[str]:
    """The package, the commit, and the lines or the operation."""
    if not (culprit := result["culprit"]):
        return ["", "", ""]
    commit, operation = culprit["commit"], (result["diagnosis"] or {}).get("operation")
    named = ""
    if commit and len(commit["suspects"]) > 1:
        named = f"one of {len(commit['suspects'])}"
    elif commit:
        named = commit["sha"][:10] + (f", #{commit['pull_request']}" if commit["pull_request"] else "")
    where = ", ".join(f"`{Path(file).name}`" for file in culprit["files"])
    if operation:
        where = f"`{operation['name']}`, {operation['pass']}"
    elif culprit["narrowed"] == "hunks":
        where = f"lines of {where}"
    elif culprit["narrowed"] == "compiled":
        where = "compiled code"
    return [f"{culprit['package']} {culprit['first']}", named, where]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options are passed to `bisector run`.")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names of cases to run")
    parser.add_argument(
        "--explain", action="store_true", help="also look for the culprit, and check its package, commit and operation"
    )
    chosen, extra = parser.parse_known_args()
    print("| Case | Answer | Package | Commit | Lines or operation | Runs | Seconds |\n" + "|---" * 7 + "|")
    wrong = 0
    for folder in dict.fromkeys(
        path for part in chosen.only for path in sorted(CASES.glob(f"*{part}*".replace("**", "*")))
    ):
        result, seconds = bisect(*arguments(folder), *extra, *([] if chosen.explain else ["--no-explain"]))
        answer = ", ".join(result["suspects"])
        if not _is_right(tomllib.loads((folder / "case.toml").read_text()), result):
            wrong += 1
            answer += f" WRONG: {result['message']}"
        cells = [folder.name, answer, *_traced_to(result), result["runs"] + result["reused"], round(seconds)]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())

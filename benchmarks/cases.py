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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options are passed to `bisector run`.")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names of cases to run")
    parser.add_argument(
        "--explain", action="store_true", help="also look for the culprit, and check its package, commit and operation"
    )
    chosen, extra = parser.parse_known_args()
    print(
        "| case | expected | answer | runs | environments | seconds | culprit | first difference |\n" + "|---" * 8 + "|"
    )
    wrong = 0
    for folder in dict.fromkeys(
        path for part in chosen.only for path in sorted(CASES.glob(f"*{part}*".replace("**", "*")))
    ):
        case = tomllib.loads((folder / "case.toml").read_text())
        result, seconds = bisect(*arguments(folder), *extra, *([] if chosen.explain else ["--no-explain"]))
        expected, culprit = case.get("suspects", [case["expect"]]), result["culprit"] or {}
        right = result["suspects"] == expected and culprit.get("package", case["culprit"]) == case["culprit"]
        commit = culprit.get("commit") or {}
        if commit and "commit" in case:
            right = right and case["commit"] in (*commit["suspects"], commit["picked_from"])
        operation, step = ((result.get("diagnosis") or {}).get(key) or {} for key in ("operation", "first_step"))
        # As with the culprit, no name is not a wrong one.
        right = right and operation.get("name") in (None, case.get("operation"))
        if not right:
            wrong += 1
        answer = ", ".join(result["suspects"]) + ("" if right else f" WRONG: {result['message']}")
        where = culprit.get("package", ""), culprit.get("first", ""), commit.get("sha", "")[:10]
        blamed = " ".join(filter(None, [*where, *culprit.get("files", []), operation.get("name")]))
        cells = [folder.name, ", ".join(expected), answer, result["runs"] + result["reused"], result["environments"]]
        print(
            "|", " | ".join(map(str, [*cells, round(seconds), blamed.strip(), step.get("what", "")])), "|", flush=True
        )
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())

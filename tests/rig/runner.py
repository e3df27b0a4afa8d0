"""A stand-in for GitHub's runner: it runs the shell steps of action.yml, and keeps the cache in a folder."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.rig.fleet import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


@dataclass
class Job:
    has_failed: bool = False
    log: str = ""
    summary: str = ""
    # The names of the steps that ran, or the actions that they use.
    steps: list = field(default_factory=list)
    values: dict = field(default_factory=lambda: defaultdict(str))

    def holds(self, condition):
        def term(name, sign, other):
            return (
                float(self.values[name] or 0) > float(other) if sign == ">" else self.values[name] == other.strip("'")
            )

        return all(term(*part.split()) for part in condition.split(" && "))

    def filled(self, text):
        return re.sub(r"\$\{\{ (\S+) }}", lambda found: self.values[found[1]], str(text))


def _cache(step, path, kept):
    if step["uses"].startswith("actions/cache/save"):
        shutil.rmtree(kept, ignore_errors=True)
        shutil.move(path, kept)
    elif step["uses"].startswith("actions/cache/restore") and kept.exists():
        shutil.copytree(kept, path, symlinks=True)


def run_action(folder, workspace, event, variables, installs=False, **inputs):
    """Unless it `installs`, the Bisector under test is linked to where the action would put it."""
    temp, job = folder / "temp", Job()
    shutil.rmtree(temp, ignore_errors=True)
    (temp / "bisector-tool").mkdir(parents=True)
    (temp / "bisector-tool/bin").symlink_to(Path(sys.executable).parent)
    (temp / "event").write_text(json.dumps(event))
    name = "pull_request" if "pull_request" in event else "push"
    job.values |= {"github.event_name": name, "runner.temp": str(temp), "github.token": "github-secret"}
    job.values |= {
        f"inputs.{key}": inputs.get(key, job.filled(one["default"])) for key, one in ACTION["inputs"].items()
    }
    shared = {
        "RUNNER_TEMP": temp,
        "GITHUB_ACTION_PATH": ROOT,
        "GITHUB_EVENT_NAME": name,
        "GITHUB_EVENT_PATH": temp / "event",
        "GITHUB_REPOSITORY": "team/model",
        "GITHUB_OUTPUT": temp / "output",
        "GITHUB_STEP_SUMMARY": temp / "summary",
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    (temp / "summary").touch()
    for step in ACTION["runs"]["steps"]:
        if ("if" in step and not job.holds(step["if"])) or (step.get("id") == "install" and not installs):
            continue
        job.steps.append(step.get("name") or step["uses"].partition("@")[0])
        if "uses" in step:
            _cache(step, job.filled(step["with"].get("path")), folder / "cache")
            continue
        if step.get("id") == "install":
            shutil.rmtree(temp / "bisector-tool")
        (temp / "output").write_text("")
        own = {key: job.filled(value) for key, value in step.get("env", {}).items()}
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=workspace / job.filled(step.get("working-directory", ".")),
            env=variables | shared | own,
            capture_output=True,
            text=True,
            check=False,
        )
        job.log += done.stdout + done.stderr
        outputs = (line.partition("=") for line in (temp / "output").read_text().splitlines())
        job.values |= {f"steps.{step.get('id')}.outputs.{key}": value for key, _, value in outputs}
        if done.returncode:
            job.has_failed = True
            break
    job.summary = (temp / "summary").read_text()
    return job

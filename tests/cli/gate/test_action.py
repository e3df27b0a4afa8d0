"""The steps of action.yml, on a shallow checkout of a pull request's merge, with a GitHub on loopback."""

import json
import re
import shutil

import pytest
import yaml

from cli.gate.comment import keep_comment
from tests.rig.fleet import ROOT, variables
from tests.rig.github import GitHub
from tests.rig.runner import ACTION, run_action

COMMENTS = "/repos/team/model/issues/7/comments"


@pytest.fixture
def github():
    with GitHub() as server:
        yield server


@pytest.fixture
def pull_request(project, index, github, tmp_path):
    """Each call is a push of these files to the pull request, and gives its job."""
    quick = {"pyproject.toml": "[tool.bisector]\nconfidence = 0.75\nexplain = false\n"}
    project.commit({"requirements.txt": "toy==1.1.2\n", "train.py": "import toy\nassert toy.N < 7\n", **quick})

    def run(files, **options):
        project.git("switch", "-C", "upgrade", "main")
        head = project.commit(files)
        project.git("switch", "-C", "merge", "main")
        project.git("merge", "--no-ff", "-m", "Merge", "upgrade")
        shutil.rmtree(tmp_path / "workspace", ignore_errors=True)
        workspace = project.clone(tmp_path / "workspace", "--depth=1")
        event = {"pull_request": {"number": 7, "base": {"ref": "main"}, "head": {"sha": head}}}
        given = variables(index_url=index.simple) | {"GITHUB_API_URL": github.url, "GITHUB_BASE_REF": "main"}
        return run_action(tmp_path, workspace.path, event, given, **options)

    return run


def test_one_comment_follows_the_pull_request(pull_request, github):
    comments = github.created[COMMENTS]
    comments += [{"id": 1000 + number, "body": "> <!-- bisector-check:.%20 --> quoted"} for number in range(120)]
    job = pull_request({"README.md": "words"})
    assert not job.has_failed and "no pin moved" in job.summary and len(comments) == 120, job.log
    assert not {"Set up the sandbox", "actions/cache/restore", "actions/cache/save"} & set(job.steps)

    job = pull_request({"requirements.txt": "toy==1.2.1\n"})
    assert job.has_failed and "toy 1.2.1 is the first bad release" in job.summary, job.log
    assert len(comments) == 121 and comments[-1]["body"].endswith(job.summary) and "::warning" not in job.log

    job = pull_request({"requirements.txt": "toy==1.2.0\n"})
    assert not job.has_failed and len(comments) == 121 and "**Passed: 1 pin moved" in comments[-1]["body"]
    assert " reused" in job.log and job.values["steps.check.outputs.status"] == "passed"

    job = pull_request({"pyproject.toml": "[tool.bisector]\ncolour = 1\n"})
    assert job.has_failed and len(comments) == 121 and "has no key" in comments[-1]["body"]


def test_a_read_only_token_leaves_the_summary_and_the_result(pull_request, github):
    script = "import os, toy\nassert os.environ['NAME'] == 'a $(b)' and not any('TOKEN' in name for name in os.environ)"
    files = {"requirements.txt": "toy==1.2.0\n", "train.py": script}
    job = pull_request(files, token="read-only", args="--env 'NAME=a $(b)'", cache="false")
    assert not job.has_failed and "Passed" in job.summary and not github.created[COMMENTS], job.log
    assert "pull-requests: write" in job.log and "actions/cache/save" not in job.steps


@pytest.mark.long
def test_it_installs_itself(pull_request):
    job = pull_request({"requirements.txt": "toy==1.2.0\n"}, installs=True)
    assert not job.has_failed and "Passed" in job.summary, job.log


def test_a_lost_answer_makes_no_second_comment_and_a_long_report_is_cut_between_sections(github, tmp_path, monkeypatch):
    (tmp_path / "event").write_text(json.dumps({"pull_request": {"number": 7}}))
    given = {
        "API_URL": github.url,
        "REPOSITORY": "team/model",
        "TOKEN": "github-secret",
        "EVENT_PATH": tmp_path / "event",
    }
    for name, value in given.items():
        monkeypatch.setenv(f"GITHUB_{name}", str(value))
    github.lose_answer = True
    assert "up to date" in keep_comment("Regressed\n\n<details>" + "x" * 70_000, "a-->b", may_create=True)
    keep_comment("Passed", "another folder", may_create=True)
    first, second = (comment["body"].split("\n")[1:] for comment in github.created[COMMENTS])
    assert (first[0], first[-1], second) == ("Regressed", "The job's summary has the rest.", ["Passed"])


def test_no_text_of_a_pull_request_reaches_a_shell_and_the_workflow_is_short():
    assert not any("${{" in step.get("run", "") for step in ACTION["runs"]["steps"])
    workflow = re.search(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/check.md").read_text())[1]
    # YAML reads the key `on` as true.
    assert len(workflow.splitlines()) <= 15 and set(yaml.safe_load(workflow)[True]) == {"pull_request", "push"}

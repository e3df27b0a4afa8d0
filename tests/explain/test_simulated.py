"""Whole explanations in memory: the real stages, on a made-up package."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bisector.explain.planner import explain
from bisector.releases import Release
from bisector.spec import Spec
from bisector.trial import Trial
from tests.rig.package import COMMITS, EVERY_HUNK, MAIN, Package, sha

HUNKS = sorted(EVERY_HUNK)
CULPRIT, OTHER = HUNKS[7], HUNKS[1]
slots = st.sampled_from([1, 2, 4, 8])
quick = settings(max_examples=20)


def hunks_in(culprit):
    return {(path, int(number)) for path, number in re.findall(r"(?m)^\+new (\S+) (\d+)", culprit.patch)}


def has_the_culprit(code):
    return CULPRIT in code.hunks


def one_commit_a_hunk(hunk):
    return 2 * HUNKS.index(hunk) + 1


@quick
@given(st.sets(st.sampled_from(HUNKS), min_size=1, max_size=3), slots)
def test_the_patch_holds_just_the_hunks_that_are_needed_together(needed, slots):
    culprit = Package(lambda code: needed <= code.hunks).bisect(slots).explanation.culprit
    assert (hunks_in(culprit), culprit.confirmed) == (needed, ("applied", "reverted"))


@quick
@given(st.sets(st.sampled_from(HUNKS), min_size=2, max_size=5), slots)
def test_a_mixture_that_does_not_run_is_never_evidence(refactoring, slots):
    def result(code):
        return None if 0 < len(refactoring & code.hunks) < len(refactoring) else has_the_culprit(code)

    culprit = Package(result).bisect(slots).explanation.culprit
    assert not culprit.patch or CULPRIT in hunks_in(culprit)


def test_two_hunks_that_each_suffice_are_both_in_the_patch():
    culprit = Package(lambda code: bool({CULPRIT, OTHER} & code.hunks)).bisect().explanation.culprit
    assert (hunks_in(culprit), culprit.partial) == ({CULPRIT, OTHER}, False)


@pytest.mark.parametrize(("compiled", "narrowed"), [(True, "compiled"), (False, "package")])
def test_compiled_code_is_blamed_only_if_the_package_has_some(compiled, narrowed):
    package = Package(lambda code: code.release != "1.0", compiled=compiled)
    assert package.bisect().explanation.culprit.narrowed == narrowed


@quick
@given(st.sampled_from(HUNKS), slots)
def test_the_commit_is_found_and_then_its_lines(hunk, slots):
    culprit = Package(lambda code: hunk in code.hunks, commit_of=one_commit_a_hunk).bisect(slots).explanation.culprit
    assert (culprit.commit.suspects, hunks_in(culprit)) == ((sha(one_commit_a_hunk(hunk)),), {hunk})


def test_commits_that_cannot_be_tested_give_a_range():
    first = one_commit_a_hunk(CULPRIT)
    package = Package(
        lambda code: None if code.commit == first - 1 else has_the_culprit(code), commit_of=one_commit_a_hunk
    )
    found = package.bisect().explanation
    assert found.culprit.commit.suspects == (sha(first - 1), sha(first))
    assert "All but the last cannot be tested (ImportError" in found.message


def test_a_later_commit_that_brings_it_too_is_in_the_patch():
    package = Package(lambda code: bool({CULPRIT, OTHER} & code.hunks), commit_of=one_commit_a_hunk)
    found = package.bisect().explanation
    assert (found.culprit.commit.sha, hunks_in(found.culprit)) == (sha(one_commit_a_hunk(OTHER)), {CULPRIT, OTHER})
    assert found.message.endswith("The other lines came later.")


@quick
@given(st.integers(1, 16), slots)
def test_a_dependency_is_narrowed_to_its_own_first_bad_release(first, slots):
    culprit = Package(lambda code: code.dependency >= first, dependency_moves=True).bisect(slots).explanation.culprit
    assert (culprit.package, culprit.suspects, culprit.constraint) == ("dep", (f"1.{first}",), f"dep<1.{first}")


def test_a_dependency_that_gets_worse_twice_is_held_before_the_first_step():
    package = Package(lambda code: 1.125 + (code.dependency >= 4) + 3 * (code.dependency >= 11), dependency_moves=True)
    found = package.bisect().explanation
    assert (found.culprit.first, found.culprit.constraint) == ("1.4", "dep<1.4")
    assert "It is not the only change: see also dep 1.11." in found.message


def test_no_one_release_of_a_dependency_that_drifts_is_named():
    found = Package(lambda code: 1.125 + code.dependency / 4, dependency_moves=True).bisect().explanation
    assert (found.culprit.package, len(found.culprit.suspects)) == ("dep", 16)
    assert "no one release of dep is named" in found.message


@pytest.mark.parametrize(
    ("is_fixed", "status", "at"),
    [
        (lambda code: code.release == "3.0", "fixed", "3.0"),
        (lambda code: code.commit == MAIN, "fixed", f"git:{sha(MAIN)[:10]}"),
        (lambda code: False, "still_there", f"git:{sha(MAIN)[:10]}"),
    ],
)
def test_later_code_is_tried_for_the_fix(is_fixed, status, at):
    package = Package(
        lambda code: has_the_culprit(code) and not is_fixed(code), commit_of=one_commit_a_hunk, latest="3.0"
    )
    since = package.bisect().explanation.since
    assert (since.status, since.at) == (status, at)


@quick
@given(st.integers(1, 12), st.integers(0, 12), slots)
def test_no_budget_is_exceeded_and_what_is_named_by_then_is_right(explain_runs, commit_runs, slots):
    package = Package(has_the_culprit, commit_of=one_commit_a_hunk)
    culprit = package.bisect(slots, explain_runs=explain_runs, commit_runs=commit_runs).explanation.culprit
    purposes = [trial.purpose for trial in package.requests]
    assert purposes.count("explain") <= explain_runs and purposes.count("commit") <= commit_runs
    assert not culprit.patch or CULPRIT in hunks_in(culprit)
    assert not culprit.commit or sha(one_commit_a_hunk(CULPRIT)) in culprit.commit.suspects


def test_more_slots_give_the_same_explanation_sooner_and_run_nothing_twice():
    def explained(slots):
        package = Package(has_the_culprit, dependency_moves=True, commit_of=one_commit_a_hunk)
        whole, verdict_only = package.bisect(slots), Package(has_the_culprit).bisect(slots, explain=False)
        assert len(set(package.requests)) == len(package.requests)
        return whole.explanation, whole.seconds - verdict_only.seconds

    (alone, long), (together, short) = explained(1), explained(4)
    assert together == alone and short < 0.6 * long


def test_the_public_function_gives_the_same_explanation_one_request_at_a_time():
    package = Package(has_the_culprit, commit_of=lambda hunk: COMMITS if hunk == CULPRIT else 1)
    whole = package.bisect()
    spec, releases = Spec(package="lib", good="1.0", bad="2.0"), [Release("1.0"), Release("2.0")]
    runs, answers = [run for run in whole.observations if not run.trial.follows_the_verdict], []
    while (step := explain(spec, releases, whole.verdict, runs, answers))[1]:
        if isinstance(step[1], Trial):
            runs.append(package.run(step[1]))
        else:
            answers.append(package.answer(step[1]))
    assert step[0] == whole.explanation and runs == whole.observations
    assert explain(spec, releases, whole.verdict, [], [])[0].message.startswith("The stored runs do not show")

"""The diagnosis of a made-up torch, in memory."""

import math
from dataclasses import dataclass, field, replace

import pytest

from bisector import tuning
from bisector.commits import Commit
from bisector.metrics.curves import Curve
from bisector.releases import Release
from bisector.spec import Spec
from bisector.traces.records import (
    DifferingCall,
    LaterReleases,
    Parting,
    Replayed,
    Script,
    StepComparison,
    TouchingCommits,
    Traces,
)
from bisector.trial import Answer, Difference, Failure, Observation, Output, Recipe, Setup, Steps
from tests.rig import simulated_store
from workers.probe.bisector_tracing.progress import is_in_the_sample

CALL = DifferingCall("", 7, "torch.cdist", "backward", "not_finite", 0, 2, "repro.py:8", reaches_a_loss=True)
SCRIPT = Script("import torch\n", "AssertionError", "1", "nan", right="good", told_by="float64")
STEPS = 100_000


def series(*values):
    curve = Curve("printed")
    for value in values:
        curve.add(value)
    return curve.series()


@dataclass
class Torch:
    """Its two releases part in the gradients of step `parts_at`, and the loss of the `bad` one is worse."""

    bad: str = "2.0"
    parts_at: int | None = 0
    drifts_from: int | None = None
    differing: tuple = (CALL,)
    failure: Failure | None = None
    repeats: bool = True
    other_draws: bool = False
    hidden_by: str = ""
    broken: str = ""
    later: tuple = ()
    traced: list = field(default_factory=list)

    def diagnose(self, slots=1, **options):
        ends = {"good": "2.0", "bad": "1.0"} if self.bad == "1.0" else {"good": "1.0", "bad": "2.0"}
        spec = Spec(package="torch", **ends, **options)
        self.result = simulated_store.bisect(spec, [Release("1.0"), Release("2.0")], self, slots)
        assert self.result.verdict.first == "2.0"
        return self.result.explanation.diagnosis

    def run(self, trial):
        recipe, tracing = trial.recipe or Recipe("3.11", (f"torch=={trial.release}",)), trial.tracing
        is_hidden = tracing and (self.hidden_by == "tracing" or (self.hidden_by == "calls" and tracing.calls))
        is_bad = recipe.versions["torch"] == self.bad and not is_hidden
        shown = {"loss": series(4.0, 2.0, 9.0 if is_bad else 1.0), "lr": series(0.1, 0.1, 0.1)}
        shown |= {"val/ic": series(0.5, 0.6, math.nan if is_bad else 0.7), "rate": series(2.0 + is_bad, 1.0, 1.0)}
        warnings = (f"UserWarning: only {2 + is_bad} workers", *["UserWarning: no variance"] * is_bad)
        run = Observation(trial, "passed", None, shown, 1, recipe=recipe, output=Output(warnings=warnings))
        run = replace(run, steps=Steps(STEPS, "the optimizer"))
        if self.failure and is_bad:
            run = replace(run, status="failed", failure=self.failure)
        if tracing:
            self.traced.append(trial)
            name = str(len(self.traced) - 1)
            run = replace(run, traces=Traces(name, name), status="short" if tracing.ends_early else run.status)
        return run

    def _comparison(self, one, other):
        if self.parts_at is None or (one.recipe == other.recipe and self.repeats):
            return StepComparison(None, (STEPS, STEPS), 20, self.drifts_from)
        steps = [step for step in range(STEPS) if is_in_the_sample(step) or step in one.tracing.steps]
        step = next(step for step in steps if step >= self.parts_at)
        agreed_at = max((earlier for earlier in steps if earlier < step), default=-1)
        parting = Parting(step, 5, "gradients", "net", "values", agreed_at, (2.72, 3.25), since=4, same_loss=True)
        return StepComparison(replace(parting, other_draws=self.other_draws), (STEPS, STEPS), 20, room=1000)

    def answer(self, lookup):
        if lookup.kind == "first_step":
            found = {"comparison": self._comparison(*(self.traced[int(name)] for name in lookup.inquiry.traces))}
        else:
            found = {
                "setup": {"setup": Setup()},
                "diff": {"difference": Difference({}, compiled=True)},
                "replay": {"replayed": Replayed(310, differing=self.differing)},
                "script": {"script": SCRIPT},
                "later_releases": {"later_releases": LaterReleases(self.later, "4.0")},
                "touching_commits": {"touching_commits": TouchingCommits((Commit("a" * 40, "Faster cdist", ""),))},
            }.get(lookup.kind)
        return Answer(lookup, **found) if found and lookup.kind != self.broken else Answer(lookup, problem="it broke")


def test_what_differs_costs_no_run_and_has_the_nan_first_and_then_the_earliest():
    torch = Torch()
    found = torch.diagnose(explain_runs=1)
    assert [(one.symptom, one.from_step) for one in found.differences] == [("val/ic", 2), ("rate", 0), ("loss", 2)]
    assert found.differences[0].message == "val/ic is NaN, not 0.7, at its step 2."
    assert (found.new_warnings, torch.traced) == (("UserWarning: no variance",), [])


@pytest.mark.parametrize(("bad", "right"), [("2.0", "before"), ("1.0", "first")])
def test_the_operation_is_named_with_its_script_and_the_right_side(bad, right):
    torch = Torch(bad=bad)
    found = torch.diagnose()
    operation = found.operation.model_dump()
    assert [operation[key] for key in ("name", "pass", "called_at", "right")] == [
        "torch.cdist",
        "backward",
        "repro.py:8",
        right,
    ]
    assert (operation["script"], operation["commits"][0]["subject"]) == (SCRIPT.text, "Faster cdist")
    assert "the loss is the same, but the gradient of `net` has norm 3.25, not 2.72" in found.first_step.message
    assert {trial.recipe.versions["torch"] for trial in torch.traced if trial.tracing.calls} == {bad}


@pytest.mark.parametrize("step", [0, 15, 17, 1234, 54_321, STEPS - 2])
def test_the_exact_step_is_found_however_late(step):
    torch = Torch(parts_at=step, differing=(replace(CALL, step=step),))
    found = torch.diagnose(slots=2)
    assert (found.first_step.step, found.first_step.what, found.operation.name) == (step, "gradients", "torch.cdist")
    assert torch.traced[-1].tracing.steps[-1] == step and len(torch.traced) <= tuning.DIAGNOSIS_RUNS


@pytest.mark.parametrize("runs", range(1, 10))
def test_it_stays_within_explain_runs_and_calls_no_step_exact_that_is_not(runs):
    torch = Torch(parts_at=54_321)
    step = torch.diagnose(explain_runs=runs).first_step
    assert sum(run.trial.purpose in ("explain", "diagnosis") for run in torch.result.observations) <= runs
    assert step is None or step.step == 54_321 or step.message.startswith("After step")


@pytest.mark.parametrize(
    "call",
    [
        replace(CALL, step=0),
        replace(CALL, step=6),
        replace(CALL, step=5, place=6),
        replace(CALL, step=5, mismatch="raises", error="RuntimeError: another error"),
    ],
    ids=["long before", "a step after", "just after", "raises what the run does not"],
)
def test_a_call_that_differs_is_not_blamed_unless_it_is_tied_to_the_symptom(call):
    found = Torch(parts_at=5, differing=(call,)).diagnose()
    assert found.operation is None and found.notes[-1].endswith("not shown to be the cause: torch.cdist.")


def test_of_several_calls_the_one_that_the_gradient_meets_first_is_blamed():
    logged = replace(CALL, number=1, name="torch.median", pass_="forward", reaches_a_loss=False)
    found = Torch(differing=(logged, replace(CALL, number=3, name="torch.pdist"), CALL)).diagnose()
    assert found.operation.name == "torch.cdist" and "torch.median, torch.pdist" in found.notes[0]


def test_a_call_that_raises_is_blamed_for_the_runs_own_error_only():
    raising = [
        replace(CALL, name=f"torch.{n}", mismatch="raises", error=f"RuntimeError: no '{n}'") for n in ("abs", "angle")
    ]
    torch = Torch(failure=Failure("RuntimeError", "no 'angle'", "repro.py:3"), differing=tuple(raising))
    assert torch.diagnose().operation.name == "torch.angle"


def test_with_no_difference_it_says_how_many_calls_agree():
    found = Torch(parts_at=None, differing=()).diagnose()
    assert (found.first_step, found.operation, found.calls_compared) == (None, None, 310)
    assert "310 calls into torch were replayed on both versions, and they agree." in found.notes


def test_where_the_trainings_agree_a_call_inside_them_is_not_blamed():
    assert Torch(parts_at=None).diagnose().operation is None
    assert Torch(parts_at=None, differing=(replace(CALL, reaches_a_loss=False),)).diagnose().operation


def test_where_the_trainings_drift_the_only_call_that_differs_is_blamed():
    scoring = replace(CALL, pass_="forward", mismatch="values", reaches_a_loss=False)
    assert Torch(parts_at=None, drifts_from=9, differing=(scoring,)).diagnose().operation.name == "torch.cdist"


@pytest.mark.parametrize(("kind", "is_blamed"), [("AssertionError", True), ("AttributeError", False)])
def test_another_value_is_not_blamed_for_any_crash(kind, is_blamed):
    logged = replace(CALL, pass_="forward", mismatch="values", reaches_a_loss=False)
    torch = Torch(parts_at=None, differing=(logged,), failure=Failure(kind, "no", "repro.py:3"))
    assert bool(torch.diagnose().operation) == is_blamed


def test_with_other_random_numbers_two_suspects_name_none():
    found = Torch(other_draws=True, differing=(CALL, replace(CALL, name="torch.pdist"))).diagnose()
    assert found.operation is None and "other random numbers" in found.first_step.message


@pytest.mark.parametrize(
    ("torch", "has_step", "words"),
    [
        (Torch(repeats=False, differing=()), False, "differ at the same seed"),
        (Torch(hidden_by="tracing"), False, "no longer shows the symptom"),
        (Torch(hidden_by="calls"), True, "hides the symptom"),
        (Torch(broken="replay"), True, "No call into torch was replayed: it broke."),
        (Torch(broken="script"), True, "torch.cdist differs there, but it broke."),
    ],
)
def test_what_cannot_be_confirmed_is_not_named_and_the_verdict_stands(torch, has_step, words):
    found = torch.diagnose()
    assert (found.operation, found.first_step is not None) == (None, has_step) and words in " ".join(found.notes)
    assert torch.result.explanation.culprit.constraint == "torch<2.0"


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ((("2.1", False), ("2.2", None), ("3.0", True), ("4.0", True)), ("fixed", "3.0", "2.1")),
        ((("2.1", True), ("4.0", False)), ("still_there", "4.0", "")),
        ((("2.1", False),), ("unknown", "", "")),
        ((("4.0", None),), ("unknown", "", "")),
    ],
)
def test_the_script_tells_whether_later_releases_have_the_fix(later, expected):
    torch = Torch(later=later)
    torch.diagnose()
    since = torch.result.explanation.since
    assert (since.status, since.at, since.last_bad) == expected


def test_nothing_is_traced_without_an_explanation():
    torch = Torch()
    spec = Spec(package="torch", good="1.0", bad="2.0", explain=False)
    result = simulated_store.bisect(spec, [Release("1.0"), Release("2.0")], torch, 1)
    assert (result.verdict.first, result.explanation, torch.traced) == ("2.0", None, [])

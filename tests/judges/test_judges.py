"""What every judge promises, whatever it watches."""

import math
import random
from dataclasses import dataclass, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bisector.judges import ends
from bisector.judges.comparison import End, MoreRuns
from bisector.judges.events import EventJudge
from bisector.judges.judge import Judge, Rank
from bisector.report.words.symptoms import describe
from bisector.spec import Spec
from bisector.trial import Observation, Series, Trial
from bisector.verdict import Symptom
from tests.rig.histories import observe
from tests.rig.simulation import BUG

# By judge: the lines of a run, given whether it is bad and its draws; the options; and what the bad end does.
KINDS = {
    "crash": (lambda bad, d: [BUG] * bad, {}, "worse", "fails with RuntimeError: the bug (at repro.py:3)"),
    "level": (lambda bad, d: [f"loss={2 + bad + d.gauss(0, 1e-5)}"], {}, "worse", "ends with loss 3"),
    "higher": (lambda bad, d: [f"reward={2.5 + bad}"], {}, "better", "ends with reward 3.5"),
    "nameless": (lambda bad, d: [f"value={2.5 + bad}"], {}, "changed", "ends with value 3.5"),
    "nan": (lambda bad, d: [f"loss={math.nan if bad else d.random()}"], {}, "worse", "ends with loss nan"),
    "missing": (lambda bad, d: [] if bad else ["loss=0.5"], {}, "changed", "does not report loss"),
    "output": (lambda bad, d: [str([1, 2 + bad])], {}, "changed", "prints `[1, 3]`"),
    "change": (lambda bad, d: [f"value={1 + bad / 1e6}"], {"judge": "change"}, "changed", "gives value 1.000001"),
    "pattern": (lambda bad, d: ["a grad is None"] * bad, {"bad_if": "None"}, "worse", "prints `a grad is None`"),
}


def judged(kind):
    script, options, *_ = KINDS[kind]

    def runs(bad, count=5):
        patterns = {"bad_if": options.get("bad_if")}
        return [observe(Trial("1", seed), script(bad, random.Random(seed)), **patterns) for seed in range(count)]

    good, bad = runs(False), runs(True)
    repeat = replace(good[0], trial=Trial("1", repetition=1))
    sides = End("1", good, [repeat], noise_is_known=True), End("2", bad)
    return ends.compare(Spec(package="lib", bad="2", **options), *sides), good, bad


@pytest.mark.parametrize("kind", KINDS)
def test_a_judge_words_the_symptom_and_tells_the_sides_apart(kind):
    judge, good, bad = judged(kind)
    assert (judge.effect(good, bad), describe(judge, bad)) == KINDS[kind][2:]
    like_good, like_bad = judge.weigh(good, bad, [good[:2], bad[:2]]).odds
    assert like_good < 0 < like_bad


@pytest.mark.parametrize("kind", KINDS)
def test_a_turned_judge_mirrors_the_answer(kind):
    judge, good, bad = judged(kind)
    groups = [good[:1], bad[:3]]
    forward, back = judge.weigh(good, bad, groups), judge.turned().weigh(bad, good, groups)
    assert back.odds == pytest.approx(-forward.odds) and back.confirmations == forward.confirmations[::-1]
    assert {judge.effect(good, bad), judge.effect(bad, good)} in ({"worse", "better"}, {"changed"})


def test_a_further_event_is_searched_where_all_results_are_identical(monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class SecondRelease(EventJudge):
        def shows(self, run):
            return run.trial.release == "2"

    judge = SecondRelease(name="output", symptom=Symptom("release"), rank=Rank.OUTPUT)
    monkeypatch.setattr("bisector.judges.symptoms.further_event_judges", lambda results: [judge])
    good, bad = (End(one, [observe(Trial(one, seed), ["loss=0.5"]) for seed in range(3)]) for one in "12")
    assert ends.compare(Spec(package="lib", bad="2"), good, bad) == judge


def noisy(seed, shift, count, scale=1.0):
    draws = random.Random(seed)
    values = [scale * (100 + 5 * (shift + draws.gauss())) for _ in range(count)]
    return End("", [Observation(Trial("1", n), "passed", series={"loss": Series(v)}) for n, v in enumerate(values)])


def kind_of(comparison):
    return (
        "differ" if isinstance(comparison, Judge) else "more" if isinstance(comparison, MoreRuns) else type(comparison)
    )


SPEC = Spec(package="lib", bad="2")
samples = st.tuples(st.integers(0, 999), st.sampled_from([0, 1, 3, 30]), st.integers(11, 29))


@given(samples)
def test_swapped_ends_mirror_a_level(sample):
    seed, shift, count = sample
    one, other = noisy(seed, 0, count), noisy(seed + 1000, shift, count)
    forward, back = ends.compare(SPEC, one, other), ends.compare(SPEC, other, one)
    assert kind_of(forward) == kind_of(back)
    if isinstance(forward, Judge):
        assert {forward.effect(one.runs, other.runs), back.effect(other.runs, one.runs)} == {"worse", "better"}


@settings(max_examples=30)
@given(samples, st.sampled_from([1e-4, 0.3, 7e5]), st.randoms())
def test_neither_scale_nor_order_changes_a_level(sample, scale, draws):
    seed, shift, count = sample
    plain = [noisy(seed + 1000 * n, shift * (n > 0), count) for n in range(3)]
    scaled = [noisy(seed + 1000 * n, shift * (n > 0), count, scale) for n in range(3)]
    shuffled = [End("", draws.sample(end.runs, count)) for end in scaled]
    one, other = ends.compare(SPEC, *plain[:2]), ends.compare(SPEC, *shuffled[:2])
    assert kind_of(one) == kind_of(other)
    if isinstance(one, Judge):
        odds = [j.weigh(a.runs, b.runs, [c.runs]).odds for j, (a, b, c) in ((one, plain), (other, shuffled))]
        assert odds[0] == pytest.approx(odds[1], rel=1e-4)

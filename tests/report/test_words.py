"""Every record has its words, advice is a record, and verdicts that were stored as sentences read as today's."""

from dataclasses import replace

import pytest

from bisector.explain.cause import CommitNote, PackageNote
from bisector.judges.comparison import BadInput, BothBad, CannotTell, NoDifference, Reason
from bisector.judges.events import EventJudge
from bisector.judges.judge import Judge
from bisector.judges.measures import Measure
from bisector.judges.setup_failures import Problem
from bisector.report.words import commit_notes, explanations, reasons, remedies, stored, symptoms, verdicts
from bisector.report.words.headline import headline
from bisector.report.words.text import say, sentences
from bisector.search.conclusion import Doubt
from bisector.spec import Spec
from bisector.trial import Failure
from bisector.verdict import Advice, Culprit, Symptom
from tests.rig.histories import bisect, curve, logged


def concrete(base):
    found = {kind for child in base.__subclasses__() for kind in (child, *concrete(child))}
    return {kind for kind in found if not getattr(kind, "__abstractmethods__", ()) and "bisector" in kind.__module__}


@pytest.mark.parametrize(
    ("base", "words"), [(Measure, symptoms.value_words), (EventJudge, symptoms.run_words), (Judge, symptoms.describe)]
)
def test_every_measure_and_judge_has_words(base, words):
    assert concrete(base) and [kind for kind in concrete(base) if words.dispatch(kind) is words.dispatch(object)] == []


def test_every_reason_has_words():
    kinds = concrete(Reason) - {BadInput, BothBad, CannotTell, NoDifference}
    by_the_table = {kind for kind in kinds if reasons.words.dispatch(kind) is reasons.words.dispatch(object)}
    assert by_the_table == set(reasons._CANNOT_TELL) and all(issubclass(kind, CannotTell) for kind in by_the_table)


@pytest.mark.parametrize(
    ("kinds", "table"),
    [
        (Problem, remedies._REMEDIES),
        (Doubt, verdicts._DOUBTS),
        (CommitNote, commit_notes._NOTES),
        (PackageNote, explanations._PACKAGE_NOTES),
    ],
)
def test_every_member_of_an_enum_has_words(kinds, table):
    assert set(table) == set(kinds)


def test_advice_is_a_record_and_a_value_is_only_text():
    value = "{runs} --all"
    text = sentences(say("{value}: try {--judge change} or {--with NAME}.", value=value), None, say("{--no-shortcuts}"))
    assert str(text) == "{runs} --all: try --judge change or --with NAME. --no-shortcuts"
    assert text.advice == (Advice("judge", "change"), Advice("with"), Advice("shortcuts", "off"))


def test_a_flag_in_a_repros_failure_is_no_advice():
    failure = Failure("Refused", "No. Pass --network first")
    verdict = bisect(lambda release, draws: [failure]).verdict
    assert "--network" in verdict.message and verdict.texts[0].advice == (Advice("good"),)


def worse_twice(release, draws):
    return logged(curve(draws, floor=0.2 + 0.3 * (release >= 2) + 0.3 * (release >= 6)))


def test_a_finding_holds_its_symptom_values_and_reason():
    first, second = bisect(worse_twice).verdict.findings
    assert (first.about, first.reason, first.advice) == (Symptom("final_level", "loss"), None, ())
    assert (*first.values, *second.values) == pytest.approx((0.2, 0.5, 0.5, 0.8), abs=0.02)
    (short,) = bisect(worse_twice, count=64, max_runs=10).verdict.findings
    assert (short.outcome, short.reason, short.advice) == ("range", "budget", (Advice("max_runs"),))


@pytest.mark.parametrize(
    "symptom",
    [
        Symptom("failure"),
        Symptom("failure", test="tests/a.py::test_b[x: area]"),
        Symptom("match", pattern="loss: area"),
        Symptom("no_match", pattern="ok"),
        Symptom("time"),
        Symptom("output"),
        Symptom("output", site="repro.py:3"),
        Symptom("divergence", site="repro.py:3"),
        Symptom("steps_to_level", "val/loss", number=0.25),
        Symptom("point", "figure 1", number=3),
        *(Symptom(kind, "a: b") for kind in ("final_level", "last_step", "excursion", "roughness", "area")),
        *(Symptom(kind, "time") for kind in ("presence", "exact_values", "reproducibility")),
    ],
    ids=symptoms.title,
)
def test_a_stored_title_gives_its_symptom(symptom):
    assert stored.symptom_of(symptoms.title(symptom)) == symptom


def test_a_verdict_that_was_stored_as_sentences_reads_as_one_of_today():
    verdict = bisect(worse_twice).verdict
    findings = tuple(replace(finding, about=None) for finding in verdict.findings)
    read = stored.with_records(replace(verdict, texts=(), findings=findings))
    assert read == verdict
    spec, culprit = Spec(package="lib", bad="2"), Culprit("lib", "1", "2")
    assert str(headline(spec, read, culprit)) == str(headline(spec, verdict, culprit)) == verdict.message

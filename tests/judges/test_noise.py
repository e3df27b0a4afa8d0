"""The three comparisons: an end with itself, the two ends at one seed, and the two ends over seeds."""

import math
import random

import pytest

from bisector.trial import Failure
from tests.rig.histories import Event, Library, after, at, bisect, curve, logged
from tests.rig.simulation import BUG, version

SEEDED = Event("seeded\trepro")


def table(values, draws, row="{:>5}  {:>10.4f}  {:>6.3f}", header="epoch  train_loss    wall"):
    """With a column of times."""
    return [header, *at(1, *(row.format(n, value, draws.fresh.random() / 9) for n, value in enumerate(values)))]


def short(draws, floor=0.2):
    return curve(draws, floor, pace=2, steps=12)


def worse_from_5(release, draws):
    """Other random numbers from release 2 on, and twice the loss from 5 on."""
    return short(after(release, draws), 0.4 if release >= 5 else 0.2)


def plotted(name, values, source="figure"):
    return Event(f"plotted\t{source}\t{name}\t{' '.join(map(repr, values))}")


def shuffles(release, draws):
    first = draws.sample(range(8), 8)
    return [f"epoch {n} {first if release >= 5 else draws.sample(range(8), 8)}" for n in range(3)]


FIFTH = {
    "a table with a column of times": (lambda r, d: table(worse_from_5(r, d), d), "train_loss 0.4"),
    "a table without a header": (
        lambda r, d: [f"{n} {value:.4f} {d.fresh.random():.4f}" for n, value in enumerate(worse_from_5(r, d))],
        "prints",
    ),
    "a library's table": (
        lambda r, d: ["Loading", *map(Library, ["step|gap", *(f"{n}|{v}" for n, v in enumerate(worse_from_5(r, d)))])],
        "gap",
    ),
    "a library's lines without names": (
        lambda r, d: ["rows: 5", *(Library(f"round {n} -> {v:.4f}") for n, v in enumerate(worse_from_5(r, d)))],
        "0.4",
    ),
    "a data frame in another order": (
        lambda r, d: ["    size  rank", *["ant  0.5     1", "bee  1.5     2"][:: -1 if r >= 5 else 1]],
        "bee",
    ),
    "a data frame's column that is named like a counter": (
        lambda r, d: ["   size  rank", "0   0.5     1", f"1   1.5     {2 - (r >= 5)}"],
        "1 1.5 1",
    ),
    "a number before the word `min`": (lambda r, d: [f"max {731.5 if r >= 5 else 0.01} min 0.001"], "731.5"),
    "a number after the word `conversion`": (lambda r, d: [f"conversion {64.0 if r >= 5 else 0.25}"], "64.0"),
    "a series after the word `time`": (
        lambda r, d: [f"time step {n} energy={n + (r >= 5)}.5" for n in range(4)],
        "energy",
    ),
    "a duration that is a result": (lambda r, d: [f"The clip lasts {3.5 if r >= 5 else 7.25} seconds"], "3.5 seconds"),
    "a date that is a result": (lambda r, d: [f"2021-03-0{1 + (r >= 5)} 00:00:00"], "2021-03-02"),
    "a result beside a time": (lambda r, d: [f"{d.fresh.random():.5f} {d.gauss(5 + (r >= 5), 0.1):.4f}"], "prints"),
    "a small change in a constant": (lambda r, d: [f"loss={0.5025 if r >= 5 else 0.5001}"], "0.5025"),
    "a constant beside a number that follows the seed": (
        lambda r, d: [f"{d.random():.4f} of {0.5025 if r >= 5 else 0.5001}"],
        "0.5025",
    ),
    "a word beside a training": (
        lambda r, d: logged(short(after(r, d))) + at(1, f"the solver has {'diverged' if r >= 5 else 'converged'}"),
        "diverged",
    ),
    "a training that does not repeat": (lambda r, d: logged(short(d.fresh, 0.4 if r >= 5 else 0.2)), "loss 0.4"),
    "a nameless result that does not repeat": (lambda r, d: [str(d.fresh.gauss(2 + (r >= 5), 0.1))], "prints"),
    "a shuffle that repeats each epoch": (lambda r, d: shuffles(r, after(r, d)), "repeats an earlier list 2 times"),
    "a line of a figure": (lambda r, d: [plotted("figure 1 plot 1 line 1", worse_from_5(r, d))], "figure_1"),
    "one block of an image": (
        lambda r, d: [
            plotted("figure 1 image", [d.gauss(9 * (n == 7 and r >= 5), 1) + 99 for n in range(36)], "image")
        ],
        "point 8",
    ),
    "a renamed metric and a new line before it": (
        lambda r, d: (
            logged(values := worse_from_5(r, d), name="val_loss" if r < 3 else "valid_loss")
            + [Library(f"Saving the best model, valid_loss: {min(values):.5f}")] * (r >= 4)
        ),
        "valid_loss 0.4",
    ),
    "a library's metric that takes the name of the repro's": (
        lambda r, d: [
            *map(Library, logged(values := worse_from_5(r, d), name="val_loss" if r == 7 else "eval_loss")),
            f"val_loss = {values[-1]}",
        ],
        "val_loss 0.4",
    ),
    "a NaN at the repro's own seed alone": (
        lambda r, d: [SEEDED, f"score: {math.nan if r >= 5 and not d.trial.seed else d.random()}"],
        "nan",
    ),
    "a wrong number at the repro's own seed alone": (
        lambda r, d: [SEEDED, f"{d.random() + (r >= 5 and not d.trial.seed)}"],
        "prints `1.8",
    ),
    "a crash at the repro's own seed alone": (lambda r, d: [SEEDED, *[BUG] * (r >= 5 and not d.trial.seed)], "the bug"),
    "an assert that holds at the repro's own seed alone": (
        lambda r, d: [SEEDED, *[BUG] * (r >= 5 or d.trial.seed > 0)],
        "the bug",
    ),
    "a seed that stops fixing the result": (
        lambda r, d: [SEEDED, str((d.fresh if r >= 5 else d).random())],
        "does not repeat at one seed",
    ),
    "a seed that stops fixing a training": (
        lambda r, d: [SEEDED, *logged(short(d.fresh if r >= 5 else d))],
        "does not repeat at one seed",
    ),
    "a seed that stops fixing one of three results": (
        lambda r, d: [
            SEEDED,
            *[Event("unseeded\tlib.py")] * (r >= 5),
            str(1.25 + (d.fresh if r >= 5 else d).randrange(3)),
        ],
        "does not repeat at one seed",
    ),
}


@pytest.mark.parametrize("slots", [1, 3])
@pytest.mark.parametrize("kind", FIFTH)
def test_the_release_is_named_and_no_other(kind, slots):
    script, words = FIFTH[kind]
    verdict = bisect(script, slots=slots, audit=None).verdict
    assert [(one.outcome, one.first) for one in verdict.findings] == [("found", version(5))], verdict.message
    assert verdict.outcome == "found" and words in verdict.message, verdict.message


def run_id(release, draws):
    return "".join(draws.fresh.choices("0123456789abcdef", k=8 if release < 3 else 20))


IDENTICAL = {
    "a training": lambda r, d: logged(short(d)),
    "an assert": lambda r, d: [],
    "a table with a column of times": lambda r, d: table(short(d), d),
    "a clock that reads the same twice": lambda r, d: [*logged(short(d)), f"done in 0.{r // 3} seconds"],
    "a coarse clock on each line of metrics": lambda r, d: [
        f"{line} | 0.0{int(d.fresh.random() < r / 99)}s" for line in logged(short(d))
    ],
    "a throughput": lambda r, d: [f"{d.fresh.gauss(900 + r, 50):.1f} rows a second", *at(1, *logged(short(d)))],
    "a longer run id": lambda r, d: [f"run {run_id(r, d)} starts", *at(1, str(d.random()))],
    "a renamed metric": lambda r, d: logged(short(d), name="val_loss" if r < 3 else "eval/error"),
    "a new label": lambda r, d: logged(short(d), label="[valid] " * (r >= 3)),
    "a new line that repeats some values": lambda r, d: (
        logged(values := short(d)) + [Library(f"Saving the best model, loss: {min(values):.5f}")] * (r >= 3)
    ),
    "fewer digits": lambda r, d: [Library(f"step {n} loss={v:.{2 if r >= 3 else 5}f}") for n, v in enumerate(short(d))],
    "a percentage": lambda r, d: [Library(f"accuracy: {d.uniform(0.8, 0.9):{'.2%' if r >= 3 else '.4f'}}")],
    "lines that become a table": lambda r, d: map(
        Library, ["epoch,loss", *(f"{n},{v:.5f}" for n, v in enumerate(short(d)))] if r >= 3 else logged(short(d))
    ),
    "a figure that gains a line": lambda r, d: [
        *[plotted("figure 1 plot 1 line 1", [0.5] * 12)] * (r >= 3),
        plotted(f"figure 1 plot 1 line {1 + (r >= 3)}", short(d)),
    ],
    "a line that only some seeds print": lambda r, d: [
        *logged(short(d)),
        *["Stopped, best loss=0.2"] * (d.random() < 0.7),
    ],
    "a box that gains a row": lambda r, d: [
        Library(f"| {name} | {value:.3f} |")
        for loss in short(d)
        for name, value in {
            "ep_len_mean": 9 * loss,
            "gap_mean": loss,
            **({"epsilon_now": 0.1} if r >= 3 else {}),
        }.items()
    ],
    "a repr that names its arguments": lambda r, d: [
        "Linear(4, out=8, bias=True, dtype=float64)" if r >= 3 else "Linear(4, 8)",
        *at(1, *logged(short(d))),
    ],
    "rounding": lambda r, d: [f"loss={d.random() + r * 1e-9}"],
    "a repr that gains a field": lambda r, d: [f"Net(width=3{', bias=1' * (r >= 3)}) {d.random()}"],
}


@pytest.mark.parametrize("kind", IDENTICAL)
def test_identical_ends_are_said_to_be_so_within_14_runs(kind):
    outcome = bisect(IDENTICAL[kind], reads_the_clock=True)
    verdict = outcome.verdict
    assert verdict.outcome == "no_difference" and "identical at the same seed" in verdict.message, verdict.message
    assert len(outcome.observations) <= 14 and "times the" not in verdict.message and "Beyond" not in verdict.message


def confusion(draws):
    return [str([max(0, round(draws.gauss(40 * (a == b), 0.6))) for a in range(6)]) for b in range(6)]


OTHER_DRAWS = {
    "a confusion matrix": confusion,
    "predicted labels": lambda d: [" ".join(d.choices(["cat", "dog"], [9, 1], k=8)), f"accuracy={d.gauss(0.8, 0.03)}"],
    "an early stop": lambda d: logged(curve(d, pace=2, steps=d.choice([12, 12, 12, 9]))),
    "a shuffle": lambda d: [str(d.sample(range(6), 6)) for _ in range(3)],
}


@pytest.mark.parametrize("history", range(5))
@pytest.mark.parametrize("kind", OTHER_DRAWS)
def test_other_random_numbers_are_not_named_though_coarse_values_look_steady(kind, history):
    verdict = bisect(lambda r, d: OTHER_DRAWS[kind](random.Random(f"{history} {after(r, d).random()}"))).verdict
    assert verdict.outcome == "no_difference", verdict.message


@pytest.mark.parametrize("with_a_loss", [True, False])
@pytest.mark.parametrize("digits", [".4f", ""])
def test_an_accuracy_that_ties_at_two_seeds_is_no_constant_however_many_digits_it_has(digits, with_a_loss):
    def script(release, draws):
        luck = after(release, draws)
        right = 284 - 5 * (release >= 2) if draws.trial.seed < 2 else round(luck.gauss(282, 4))
        return [f"val_acc={right / 300:{digits}}", *[f"val_loss={luck.gauss(0.23, 0.002):.6f}"] * with_a_loss]

    verdict = bisect(script).verdict
    assert verdict.outcome == "no_difference", verdict.message


def test_a_repr_that_names_its_arguments_beside_other_random_numbers_is_no_difference():
    def script(release, draws):
        layer = "(0): Linear(4, out=8, bias=True)" if release >= 3 else "(0): Linear(4, 8)"
        return [layer, *at(1, *logged(short(after(release, draws))))]

    verdict = bisect(script).verdict
    assert verdict.outcome == "no_difference", verdict.message


def test_a_nameless_clock_that_ticks_now_and_then_is_no_difference():
    def script(release, draws):
        return [f"{0.01 * (draws.fresh.random() < release / 20):.2f}", *at(1, *logged(short(draws)))]

    verdict = bisect(script, reads_the_clock=True).verdict
    assert verdict.outcome == "no_difference", verdict.message


@pytest.mark.parametrize(("extra", "outcome"), [(lambda t: 0.015 * (t == 9), "no_difference"), (lambda t: 2, "found")])
def test_an_outlier_at_the_repros_own_seed_counts_only_if_it_is_large(extra, outcome):
    def script(release, draws):
        luck = after(release, draws).gauss(0, 0.004)
        is_struck = release >= 2 and not draws.trial.seed
        return [SEEDED, *logged([0.2 + luck + math.exp(-t) + is_struck * extra(t) for t in range(12)])]

    verdict = bisect(script).verdict
    assert verdict.outcome == outcome, verdict.message


def test_logging_at_other_steps_is_no_difference():
    def script(release, draws):
        values = enumerate(curve(draws, pace=20, steps=120))
        return [Library(f"[{n}]\teval-rmse:{v:.5f}") for n, v in values if (n + (release >= 3)) % 10 == 0 or n == 119]

    verdict = bisect(script).verdict
    assert verdict.outcome == "no_difference", verdict.message


def test_fewer_digits_beside_other_random_numbers_are_no_difference():
    def script(release, draws):
        losses = [value * math.exp(-n) for n, value in enumerate(short(after(release, draws)))]
        return [Library(f"step {n} loss={value:.{2 if release >= 4 else 6}f}") for n, value in enumerate(losses)]

    verdict = bisect(script).verdict
    assert verdict.outcome == "no_difference", verdict.message


def test_a_rate_that_stops_decaying_is_not_taken_for_fewer_digits():
    verdict = bisect(lambda r, d: [f"lr={0.01 if r >= 5 else 0.01 * 0.9**n}" for n in range(5)]).verdict
    assert verdict.first == version(5), verdict.message


def test_a_library_that_draws_anew_is_no_symptom_unless_the_repro_fixes_a_seed():
    verdict = bisect(lambda r, d: logged(short(d.fresh if r >= 5 else d))).verdict
    assert verdict.outcome == "no_difference", verdict.message


def test_a_number_that_differs_beside_shared_draws_is_no_all_clear_and_the_advice_finds_it():
    def script(release, draws):
        return [str(draws.random()), *at(1, str(after(release, draws, start=5).gauss()))]

    verdict = bisect(script).verdict
    assert verdict.outcome == "inconclusive" and "--judge change" in verdict.message
    assert bisect(script, judge="change").verdict.first == version(5)
    assert bisect(lambda r, d: [Event("seeded\tlibrary"), *script(r, d)]).verdict.outcome == "no_difference"


def test_judge_change_is_advised_only_where_it_can_follow_and_advises_no_other_judge():
    def script(release, draws):
        return logged(short(draws.fresh))

    assert "--judge" not in bisect(script).verdict.message
    exact = bisect(script, judge="change").verdict
    assert exact.outcome == "inconclusive" and "--judge" not in exact.message


@pytest.mark.parametrize("options", [{"judge": "metric"}, {"metric": "loss"}])
@pytest.mark.parametrize("kind", ["a training that does not repeat", "a seed that stops fixing a training"])
def test_asking_for_metrics_finds_the_same_release(kind, options):
    verdict = bisect(FIFTH[kind][0], **options).verdict
    assert verdict.first == version(5) and not any("not be compared" in note for note in verdict.notes), verdict.message


def test_judge_change_sees_past_what_varies_by_itself():
    verdict = bisect(lambda r, d: [f"{run_id(0, d)} {d.random() + (r >= 5) / 1e6}"], judge="change").verdict
    assert verdict.first == version(5), verdict.message


def test_curves_that_end_alike_are_quoted_where_they_differ():
    def script(release, draws):
        return [f"step {step} loss={1 / step + (release >= 5 and step == 3) / 1e5:.6f}" for step in range(1, 21)]

    for verdict in (bisect(script).verdict, bisect(script, judge="change").verdict):
        assert "loss 0.333343 at step 3" in verdict.message and "loss 0.333333 at step 3" in verdict.message


def test_a_shift_in_what_may_be_a_time_is_neither_named_nor_cleared():
    verdict = bisect(lambda r, d: [str(d.fresh.uniform(1, 1.5) * (1 + 4 * (r >= 5)))], reads_the_clock=True).verdict
    assert verdict.outcome == "inconclusive" and "another on each run" in verdict.message


def test_a_throughput_beyond_its_noise_is_a_hint():
    def script(release, draws):
        return [f"tokens={draws.fresh.gauss(300 if release >= 5 else 900, 9):.1f}", *logged(short(draws))]

    verdict = bisect(script).verdict
    assert verdict.outcome == "no_difference" and "tokens goes from" in verdict.message


@pytest.mark.parametrize(("level", "outcome"), [(0.21, "inconclusive"), (0.4, "found")])
def test_a_small_change_is_not_named_where_a_generator_is_out_of_reach(level, outcome):
    verdict = bisect(lambda r, d: [Event("unreached\txgboost"), f"loss={level if r >= 5 else 0.201}"]).verdict
    assert verdict.outcome == outcome


def test_a_bug_that_flatters_a_metric_is_a_change():
    verdict = bisect(lambda r, d: logged(short(d, 0.1 if r >= 5 else 0.2))).verdict
    assert (verdict.first, verdict.findings[0].effect) == (version(5), "changed")
    assert "swapped" not in " ".join((verdict.message, *verdict.notes))


def test_two_asserts_behind_one_line_are_two_failures():
    def script(release, draws):
        origin = "repro.py:8 repro.py:2" if release in (2, 3) else "repro.py:9 repro.py:2" if release >= 5 else None
        return [Failure("AssertionError", "", "repro.py:2", origin=origin)] if origin else []

    assert bisect(script, audit=None).verdict.suspects == (version(5),)


def test_a_confidence_is_computed_or_absent():
    def drifting(release, draws):
        return [f"loss={0.2 + 0.031 * release}"]

    assert bisect(drifting, confidence=0.9).verdict.confidence is None
    assert bisect(lambda r, d: [BUG] * r, count=2).verdict.confidence is None
    assert bisect(lambda r, d: [BUG] * (r >= 5)).verdict.confidence > 0.95

"""The tuned numbers that no calibration row or whole history depends on: a case on each side of each."""

import math
import random
from dataclasses import replace

import pytest

from bisector.judges import unreached_seed
from bisector.judges.comparison import End, MoreRuns, Strictness
from bisector.judges.crash import same_failure
from bisector.judges.divergence import divergence_judge
from bisector.judges.harmless import harmless_differences
from bisector.judges.judge import Rank
from bisector.judges.level import LevelJudge, TooFewValues, TooNoisy, compare_levels
from bisector.judges.measures import FinalLevel, LastStep, StepsToLevel, final_level, shape_measures
from bisector.judges.own_seed import compare_results_at_own_seed
from bisector.judges.results import Results
from bisector.judges.same_seed import SameSeedJudge, SomeDrawsShared, compare_seed_by_seed
from bisector.judges.symptoms import SymptomFinder
from bisector.metrics.curves import Curve
from bisector.runs.matching import Matcher
from bisector.runs.normaliser import Normaliser
from bisector.search.early_stop import learn_guide
from bisector.spec import Spec
from bisector.trial import Failure, Observation, Seeding, Trial
from tests.rig.histories import bisect, observe
from tests.rig.simulation import position, simulate, single_value

SPEC = Spec(package="lib", bad="2")
THOROUGH, SCREENING = Strictness(0.05, False, 0.75), Strictness(0.01, True)


def end(values, name="loss", **fields):
    """One run a seed. A value of None gives a run that does not report it."""
    series = [{} if value is None else {name: single_value(float(value))} for value in values]
    return End("", [Observation(Trial("1", seed), "passed", series=one, **fields) for seed, one in enumerate(series)])


def judge_of(name="loss"):
    measure = FinalLevel(metric=name)
    return LevelJudge(name="metric", symptom=measure.symptom, rank=Rank.QUALITY, measure=measure, min_effect=0.02)


def run_with(values, name="loss", every=1, seed=0):
    curve = Curve("printed")
    for number, value in enumerate(values):
        curve.add(value, number * every)
    return Observation(Trial("1", seed), "passed", series={name: curve.series()})


def measures_of(good, bad=None):
    good, bad = [good], [bad or good]
    return {type(one): one for one in shape_measures(final_level("loss", "lower", good, bad), good, bad)}


def printing(lines, seed=0, repetition=0, **options):
    return observe(Trial("1", seed, repetition), lines, **options)


@pytest.mark.parametrize(("runs", "result"), [(11, MoreRuns), (12, TooFewValues)])
def test_ends_that_gave_one_value_are_given_up_after_12_runs(runs, result):
    rare = end([1.5, *[None] * (runs - 1)])
    assert isinstance(compare_levels(SPEC, judge_of(), rare, rare, THOROUGH), result)


def test_a_bad_end_that_keeps_skipping_is_given_up_after_100_runs():
    def run(trial):
        return Observation(trial, "skipped" if position(trial.release) and trial.seed else "passed")

    outcome = simulate(2, run)
    assert "is mostly skipped" in outcome.verdict.message and len(outcome.observations) == 101


@pytest.mark.parametrize(("runs", "goes_on"), [(32, True), (33, False)])
def test_ends_that_seldom_pass_at_one_seed_get_40_runs_to_do_so(runs, goes_on):
    assert Results(SPEC, end(range(runs)), end([1])).lacks_seeds(8) == goes_on


@pytest.mark.parametrize(("shift", "is_in_doubt"), [(0.62, False), (0.72, True)])
def test_some_evidence_of_a_shift_after_all_seeds_is_no_all_clear(shift, is_in_doubt):
    noise = [math.sin(7 * n * n) * math.sqrt(2) for n in range(58)]
    good, bad = ([10 + value - sum(side) / 29 for value in side] for side in (noise[:29], noise[29:]))
    result = compare_levels(SPEC, judge_of(), end(good), end([value + shift for value in bad]), THOROUGH)
    assert isinstance(result, TooNoisy) == is_in_doubt


@pytest.mark.parametrize(("value", "is_followed_up"), [(1.25, False), (1.45, True)])
def test_three_runs_have_to_show_a_shift_of_a_quarter(value, is_followed_up):
    assert bool(compare_levels(SPEC, judge_of(), end([1.0, 1.0001]), end([value]), SCREENING)) == is_followed_up


@pytest.mark.parametrize(("value", "is_like"), [(2.3, True), (2.5, False)])
def test_a_mixture_is_like_a_version_within_six_of_its_ranges(value, is_like):
    assert judge_of().is_like(end([value]).runs[0], end([1.0, 1.2]).runs, ()) == is_like


@pytest.mark.parametrize(("accuracy", "matters"), [(0.99993, False), (0.99985, True)])
def test_a_perfect_accuracy_may_lose_a_hundredth_of_a_point(accuracy, matters):
    assert judge_of("accuracy").is_large(1.0, accuracy) == matters


@pytest.mark.parametrize(("points", "is_a_training"), [(2, False), (3, True)])
def test_three_losses_are_a_training(points, is_a_training):
    one = End("", [run_with(range(points))])
    assert Results(SPEC, one, one).has_training == is_a_training


@pytest.mark.parametrize(("steps", "every", "least"), [(20, 10, 20), (1001, 1, 20)])
def test_convergence_is_never_slower_by_under_two_intervals_or_2_percent_of_the_run(steps, every, least):
    measure = measures_of(run_with([1 / (1 + step) for step in range(steps)], every=every))[StepsToLevel]
    assert measure.least_shift(0.02, 10, 30) == least


@pytest.mark.parametrize(
    ("start", "scatter", "has_a_pace"), [(1.08, 0, False), (1.15, 0, True), (2, 0.16, False), (2, 0.1, True)]
)
def test_a_curve_has_a_pace_only_if_it_clearly_falls(start, scatter, has_a_pace):
    values = [start, *(1 + scatter * (-1) ** step for step in range(79))]
    assert (StepsToLevel in measures_of(run_with(values))) == has_a_pace


@pytest.mark.parametrize(("start", "level"), [(1.2, 0.27), (1.3, 0.27), (1.4, 0.3)])
def test_the_level_to_reach_keeps_its_decimals_for_a_fall_of_about_1(start, level):
    assert measures_of(run_with([start, *[0.22] * 19]))[StepsToLevel].level == level


def test_ends_that_log_at_other_steps_may_end_a_fifth_of_the_run_apart():
    assert measures_of(run_with(range(201)), run_with(range(101), every=2))[LastStep].slack == 40


@pytest.mark.parametrize(("changed", "is_same"), [(2, True), (4, False)])
def test_a_long_message_may_be_reworded_a_little(changed, is_same):
    words = list("abcdefghijklmnopqrst")
    assert (
        same_failure(Failure("E", " ".join(words)), Failure("E", " ".join(["z"] * changed + words[changed:])))
        == is_same
    )


def healthy_range(good, bad, outliers=True):
    judge = divergence_judge(judge_of(), end(good).runs, end(bad).runs, (), outliers=outliers)
    return judge and judge.healthy


def test_beside_a_nan_a_loss_of_0_explodes_only_at_a_visible_size():
    assert healthy_range([0, 0, 0], [0, math.nan], outliers=False) == pytest.approx((-0.009, 0.009))


@pytest.mark.parametrize(("value", "is_an_outlier"), [(1.1, False), (1.2, True)])
def test_where_runs_tie_an_outlier_lies_15_percent_away(value, is_an_outlier):
    assert bool(healthy_range([1, 1, 1], [1, 1, value])) == is_an_outlier


@pytest.mark.parametrize(("largest", "is_by_ratios"), [(2.5, False), (3.5, True)])
def test_outliers_of_skewed_values_are_found_by_ratios(largest, is_by_ratios):
    assert (healthy_range([1, 1.2, 1.5, largest], [1, 1e9])[0] > 0) == is_by_ratios


@pytest.mark.parametrize(("gap", "is_searched"), [(0.7, False), (0.9, True)])
def test_a_gap_at_the_repros_own_seed_has_to_be_eight_times_the_usual(gap, is_searched):
    good = [1 + seed / 7 for seed in range(11)]
    bad = [value + (0.1 * (-1) ** seed if seed else gap) for seed, value in enumerate(good)]
    results = Results(SPEC, *(end(values, "value", seeding=Seeding(fixed=True)) for values in (good, bad)))
    assert bool(compare_results_at_own_seed(results)) == is_searched


def relation(bad_of, points=1):
    good = [1.0 + seed for seed in range(11)]
    one, other = (
        End("", [run_with([value] * points, "value", seed=seed) for seed, value in enumerate(values)])
        for values in (good, bad_of(good))
    )
    return [type(found) for found in compare_seed_by_seed(Results(SPEC, one, other), [judge_of("value")])]


def shuffled(values, swaps):
    values = list(values)
    for a, b in swaps:
        values[a], values[b] = values[b], values[a]
    return values


@pytest.mark.parametrize(
    ("bad_of", "points", "found"),
    [
        (lambda good: shuffled(good[::-1], [(0, 2), (3, 5)]), 1, [SameSeedJudge]),
        (lambda good: shuffled(good[::-1], [(0, 3), (4, 7)]), 1, []),
        (lambda good: [2 * value + 0.06 * (-1) ** n for n, value in enumerate(good)], 1, [SameSeedJudge]),
        (lambda good: [2 * value + 0.12 * (-1) ** n for n, value in enumerate(good)], 1, [SomeDrawsShared]),
        (lambda good: good[::-1], 4, [SameSeedJudge]),
        (lambda good: good[::-1], 5, []),
        (lambda good: [100 * value if value > 8 else value for value in good], 1, []),
        (lambda good: [100 * value if value > 7 else value for value in good], 1, [SomeDrawsShared]),
    ],
)
def test_only_a_relation_that_other_draws_cannot_make_names_a_release(bad_of, points, found):
    assert relation(bad_of, points) == found


@pytest.mark.parametrize(("value", "is_explained"), [(0.92, True), (0.88, False)])
def test_a_generator_out_of_reach_explains_a_change_of_under_10_percent(value, is_explained):
    run = Observation(Trial("1"), "passed", seeding=Seeding(unreached=("lightgbm",)))
    assert unreached_seed.explains_a_number(1.0, value, run) == is_explained


@pytest.mark.parametrize(("second", "is_volatile"), [(1.243, False), (1.25, True)])
def test_a_number_that_repeats_within_1_percent_is_no_clock(second, is_volatile):
    runs = [printing([f"gap={value}"], 0, n, reads_the_clock=True) for n, value in enumerate((1.234, second))]
    assert Normaliser(None, [runs, runs[:1]]).normalised(runs[0]).series["gap"].volatile == is_volatile


@pytest.mark.parametrize(("line", "is_masked"), [("a b c d e f x y id=3", True), ("a b c d x y z w id=3", False)])
def test_a_field_stays_masked_in_a_line_that_is_reworded_a_little(line, is_masked):
    runs = [printing([f"a b c d e f g h id=k{'xy'[n]}"], 0, n) for n in range(2)]
    other = Normaliser(None, [runs, runs[:1]]).normalised(printing([line.replace("3", "kz")]))
    assert ("<varies>" in other.output.own["repro.py:1"][0]) == is_masked


@pytest.mark.parametrize(("largest", "counts"), [("0.05", False), ("0.06", True)])
def test_a_number_of_a_few_ticks_may_be_a_clock(largest, counts):
    one = End(
        "", [printing(["loss=0.5", (1, gap)], n, reads_the_clock=True) for n, gap in enumerate(("0.01", largest))]
    )
    assert any(result.number(one.runs[1]) == float(largest) for result in Results(SPEC, one, one).counted) == counts


@pytest.mark.parametrize(("items", "is_compared"), [(2, False), (3, True)])
def test_only_lists_of_three_items_are_watched_for_repeats(items, is_compared):
    def lists(seed):
        return [str(random.Random(seed + 10 * n).sample(range(99), items)) for n in range(2)]

    one = End("", [printing(lists(seed), seed) for seed in range(3)])
    kinds = {type(judge.measure).__name__ for judge in SymptomFinder(SPEC, one, one, 0.05).level_judges}
    assert ("RepeatedLists" in kinds) == is_compared


@pytest.mark.parametrize(
    ("old", "new", "factor", "is_matched"),
    [
        ("grad_norm", "g_norm", 2, True),
        ("grad_norm", "g_size", 2, False),
        ("loss", "criterion", 1.25, True),
        ("loss", "criterion", 1.5, False),
    ],
)
def test_a_renamed_series_is_known_by_a_similar_name_or_by_near_values(old, new, factor, is_matched):
    reference, renamed = run_with([3, 2, 1], new), run_with([3 * factor, 2 * factor, factor], old)
    assert (new in Matcher([reference], [renamed]).matched(renamed).series) == is_matched


@pytest.mark.parametrize(
    ("good", "bad", "is_mentioned"),
    [
        ([1, 1.01, 1.02], [1.4, 1.41, 1.42], True),
        ([1, 1.01, 1.02], [1.25, 1.26, 1.27], False),
        ([0.1, 0.101, 0.102], [0.18, 0.181, 0.182], False),
        ([1, 1.5, 2], [2.7, 4, 6], False),
    ],
)
def test_a_time_is_mentioned_only_if_it_is_clearly_longer(good, bad, is_mentioned):
    one, other = (
        End("", [Observation(Trial("1", n), "passed", seconds=s) for n, s in enumerate(side)]) for side in (good, bad)
    )
    assert bool(harmless_differences(Results(SPEC, one, other)).shifts) == is_mentioned


def two_steps(first, second):
    """The releases of the findings, the leading one first."""
    found = bisect(
        lambda release, draws: [f"loss={1.001 + first * (release >= 2) + second * (release >= 5)}"], min_effect=0.01
    )
    return [position(finding.first) for finding in found.verdict.findings]


@pytest.mark.parametrize(
    ("first", "second", "releases"),
    [(0.2, 1, [5, 2]), (0.3, 1, [2, 5]), (0.2, 0.3, [2, 5]), (0.2, 0.5, [5, 2]), (0.08, 1, [5]), (0.12, 1, [5, 2])],
)
def test_a_small_step_yields_to_a_large_one_and_a_slight_one_is_not_searched(first, second, releases):
    assert two_steps(first, second) == releases


@pytest.mark.parametrize(("gap", "stops_early"), [(0.0007, False), (0.0015, True)])
def test_curves_that_differ_by_rounding_guide_no_early_stop(gap, stops_early):
    old, new = ([replace(run_with([level] * 100), seconds=60)] for level in (1, 1 + gap))
    assert bool(learn_guide(SPEC, judge_of(), old, new)) == stops_early

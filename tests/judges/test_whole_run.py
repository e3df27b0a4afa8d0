"""Ordinary histories of 8 releases that tempt a wrong name or a false all-clear."""

import math
import random

import pytest

from bisector.trial import Failure
from tests.rig.histories import Library, after, at, bisect, curve, logged
from tests.rig.simulation import BUG, version


def training(release, draws, first=5, **changed):
    return logged(curve(draws, **(changed if release >= first else {})))


def table(draws, recall):
    rows = [(f"class{n}", 0.8, recall if n == 7 else 0.8) for n in range(12)]
    return [f"{name} {a + draws.gauss(0, 0.05):.2f} {b + draws.gauss(0, 0.05):.2f} 500" for name, a, b in rows]


def optimizer(release, field="fused=None"):
    return f"Adam(betas=(0.9, 0.99){f', {field}' * (release >= 2)}, amsgrad=False)"


def pinned(stream, extra=lambda step: 0):
    """A noisy curve from a generator that no trial's seed reaches."""
    draws = random.Random(42 + stream)
    luck = draws.gauss(0, 0.02)
    return [0.2 + luck + 2 * math.exp(-step / 8) + draws.gauss(0, 0.02) + extra(step) for step in range(50)]


def bare(values):
    return [f"{step} {value}" for step, value in enumerate(values)]


SYLLABLES = [f"{a}{b}" for a in "klmn" for b in "aeiou"]


def predictions(labels):
    return at(1, f"Predicted: {' '.join(labels)}")


def sample(draws, vocabulary):
    return at(1, f"Sample: {' '.join(draws.choices(vocabulary, k=draws.randint(5, 9)))} ...")


FIFTH = {
    "predicted labels that collapse": (
        lambda r, d: logged(curve(d)) + predictions([*d.choices(["cat" if r < 5 else "dog", "dog"], k=11), "dog"]),
        "`Predicted: dog dog dog dog dog dog dog dog dog dog dog dog`",
    ),
    "one wrong label among steady ones": (
        lambda r, d: logged(curve(after(r, d))) + predictions(["cat", "dog" if r < 5 else "cat", "dog", "ship"]),
        "`Predicted: cat cat dog ship`",
    ),
    "one cell of a table": (lambda r, d: table(after(r, d), 0.1 if r >= 5 else 0.8), "in `class7 "),
    "a new field before wrong values": (
        lambda r, d: [optimizer(r), *at(1, f"tensor({d.gauss(2, 0.02) / (10 if r >= 5 else 1):.4f})")],
        "in `tensor(0.2",
    ),
    "a column of words in a data frame": (
        lambda r, d: ["   sku  price", *(f"{n}  {sku}{n if r >= 5 else ''}    1.5" for n, sku in enumerate("abc"))],
        "prints `0 a0 1.5 / 1 b1 1.5 / 2 c2 1.5`",
    ),
    "a new field alone": (lambda r, d: [optimizer(r - 3)], "fused=None"),
    "a dtype beside a training": (
        lambda r, d: logged(curve(d)) + at(1, f"tensor([1.]{', dtype=torch.float16' * (r >= 5)})"),
        "float16",
    ),
    "a pinned seed and a spike": (lambda r, d: logged(pinned(r >= 2, lambda t: 2 * (r >= 5 and t == 30))), "rises"),
    "a pinned seed and a bare divergence": (
        lambda r, d: bare(pinned(r >= 2, lambda t: (r >= 5) * max(0, t - 35) / 10)),
        "prints `36 ",
    ),
    "a pinned seed and a small shift": (lambda r, d: logged(pinned(0, lambda t: 0.02 * (r >= 5))), "ends with loss"),
    "a slight shift before a large one": (
        lambda r, d: [f"loss={0.911 if r >= 5 else 0.22 if r >= 2 else 0.201}"],
        "0.911",
    ),
    "final level": (lambda r, d: training(r, d, floor=0.4), "ends with loss 0.4"),
    "slower convergence": (lambda r, d: training(r, after(r, d), pace=12), "steps to reach loss 0.25"),
    "half of the steps": (lambda r, d: training(r, d, steps=50), "reports loss for 50 steps"),
    "one step fewer": (lambda r, d: training(r, d, steps=99), "for 99 steps"),
    "a spike": (lambda r, d: training(r, after(r, d), extra=lambda t: 3 * (t == 47)), "rises by up to 3"),
    "a spike in a long run": (lambda r, d: logged(curve(d, steps=900, extra=lambda t: r >= 5 and t == 501)), "rises"),
    "oscillation": (lambda r, d: training(r, d, extra=lambda t: 0.05 * (-1) ** t), "loss that"),
    "slow oscillation": (lambda r, d: training(r, d, extra=lambda t: 0.06 * math.sin(t * math.pi / 6.25)), "loss"),
    "a NaN on the way": (lambda r, d: training(r, d, extra=lambda t: math.nan if t == 40 else 0), "not finite"),
    "a metric that vanishes": (
        lambda r, d: logged(curve(d)) + at(1, *logged(curve(d, steps=5 * (r < 5)), name="val_loss")),
        "does not report val_loss",
    ),
    "no training at all": (lambda r, d: training(r, d, steps=0), "does not report loss"),
    "one of two labels": (
        lambda r, d: logged(curve(d, 0.4 if r >= 5 else 0.2), label="adam: ") + logged(curve(d), label="sgd: "),
        "adam/loss 0.4",
    ),
    "one of three configurations without labels": (
        lambda r, d: logged(curve(d, 0.4 if r >= 5 else 0.2)) + logged(curve(d, 50)) + logged(curve(d, 80)),
        "averages loss",
    ),
    "a rare validation line": (
        lambda r, d: (
            [*logged(curve(d, steps=500), label="[train] "), f"[val] loss={0.2 * (1 + (r >= 5)) + d.random() / 99}"]
        ),
        "val/loss",
    ),
    "a name with `time` in it": (
        lambda r, d: logged(curve(d, 0.2 + (r >= 5)), name="sentiment_loss"),
        "sentiment_loss",
    ),
    "a name that ends in `epoch`": (lambda r, d: [f"train_loss_epoch={1.25 + (r >= 5)}"], "train_loss_epoch 2.25"),
    "an error that triples": (
        lambda r, d: [f"accuracy={(0.975 if r >= 5 else 0.992) + d.gauss(0, 5e-4):.4f}"],
        "accuracy",
    ),
    "a count that is one off": (lambda r, d: [f"samples={1000 - (r >= 5)}"], "samples 999"),
    "a loss after 200 settings": (
        lambda r, d: [f"option{n}=1" for n in range(200)] + training(r, d, floor=0.4),
        "loss",
    ),
    "a harmless lr before it": (lambda r, d: [f"lr={0.1 if r < 2 else 0.05}", *training(r, d, floor=0.4)], "loss"),
    "a renamed metric before it": (
        lambda r, d: [f"{'accuracy' if r >= 2 else 'acc'}={(0.6 if r >= 5 else 0.9) + d.gauss(0, 0.003)}"],
        "accuracy 0.6",
    ),
    "an improvement before it": (lambda r, d: logged(curve(d, 0.4 if r >= 5 else 0.1 if r >= 2 else 0.2)), "loss 0.4"),
    "an older bug at the good end": (lambda r, d: logged(curve(d, 0.4 if r >= 5 else 0.2 if r >= 2 else 0.9)), "0.4"),
    "an explosion before a NaN": (lambda r, d: logged(curve(d, math.nan if r == 7 else 1e6 if r >= 5 else 0.2)), "e+0"),
    "a slight shift before a NaN": (
        lambda r, d: logged(curve(d, math.nan if r >= 5 else 0.22 if r >= 2 else 0.2)),
        "nan",
    ),
    "a NaN for a tensor": (
        lambda r, d: [f"tensor({math.nan if r >= 5 else 0.9 + d.random() / 50:.4f})"],
        "`tensor(nan)`",
    ),
    "a shape": (lambda r, d: [f"torch.Size([{'3, 1' if r >= 5 else '1, 3'}])"], "`torch.Size([3, 1])`"),
    "a boolean": (lambda r, d: [str(r < 5)], "prints `False`, while lib 1.0.4 prints `True`"),
    "a text": (lambda r, d: [f"lib 1.0.{r} in /tmp/a{d.random()}/b", "hello" if r < 5 else "hel lo!"], "hel lo!"),
    "a dtype": (lambda r, d: ["tensor([1, 2])" if r >= 5 else "tensor([1., 2.])"], "tensor([1, 2])"),
    "a boolean beside a training": (lambda r, d: logged(curve(after(r, d))) + at(1, str(r < 5)), "`False`"),
    "a boolean while the loss improves": (
        lambda r, d: logged(curve(d, 0.1 if r >= 2 else 0.2)) + at(1, str(r < 5)),
        "False",
    ),
    "a tensor that is twice as large": (lambda r, d: [str([d.gauss() * (1 + (r >= 5)) for _ in range(40)])], "prints"),
    "a random number with the wrong sign": (
        lambda r, d: [f"tensor({d.gauss() * (-1 if r >= 5 else 1):.4f})"],
        "at seed",
    ),
    "random numbers in the wrong order": (
        lambda r, d: [str([d.gauss() for _ in range(4)][:: -1 if r >= 5 else 1])],
        "at seed",
    ),
    "a new spelling before wrong values": (
        lambda r, d: [f"{'Array' if r >= 2 else 'array'}({[3.0, 2.0] if r >= 5 else [1.0, 2.0]})"],
        "Array([3.0, 2.0])",
    ),
    "a result that a library prints": (lambda r, d: [Library(f"the total is ({6 - (r >= 5)})")], "(5)"),
}


@pytest.mark.parametrize("kind", FIFTH)
def test_the_release_is_named_and_the_symptom_is_quoted(kind):
    script, words = FIFTH[kind]
    verdict = bisect(script).verdict
    assert (verdict.outcome, verdict.first) == ("found", version(5)), verdict.message
    assert words in verdict.message and verdict.findings[0].message in verdict.message


HARMLESS = {
    "other random numbers in predicted labels": (
        lambda r, d: logged(curve(after(r, d))) + predictions(after(r, d).choices(["cat", "dog"], [9, 1], k=6)),
        "",
    ),
    "another generated text": (
        lambda r, d: logged(curve(after(r, d))) + sample(after(r, d), SYLLABLES),
        "may be other random numbers",
    ),
    "a renamed field beside a generated text": (
        lambda r, d: logged(curve(d)) + at(1, f"{'text' if r >= 2 else 'output'}: {sample(d, SYLLABLES)[0][1]}"),
        "identical at the same seed",
    ),
    "a name that is drawn for each run": (lambda r, d: logged(curve(d)) + sample(d.fresh, SYLLABLES), ""),
    "a reworded message beside a training": (
        lambda r, d: logged(curve(d)) + at(1, f"Status: {'relative' if r >= 2 else 'rel'} change is small"),
        "`relative`",
    ),
    "epochs that count from 1": (
        lambda r, d: [f"Epoch {n + (r >= 5)}: loss={value:.4f}" for n, value in enumerate(curve(d, pace=2, steps=10))],
        "",
    ),
    "other random numbers in a table": (lambda r, d: table(after(r, d), 0.8), "may be other random numbers"),
    "a new field beside a training": (lambda r, d: at(1, optimizer(r, "dims=(1, 2)")) + logged(curve(d)), "`dims`"),
    "a new field on its own line": (
        lambda r, d: at(1, "Adam (", "    amsgrad: False", *["    fused: None"] * (r >= 2), ")") + logged(curve(d)),
        "--bad-if fused",
    ),
    "other random numbers": (lambda r, d: logged(curve(after(r, d))), "--judge change"),
    "other random numbers in a tensor": (lambda r, d: [str([(e := after(r, d)).gauss(), e.gauss()])], "--judge change"),
    "rounding": (lambda r, d: [f"max_diff={1.2e-7 * (1 + r)}", f"tensor({0.5 + r * 1e-5:.5f})"], "--judge change"),
    "logging half as often": (lambda r, d: logged(curve(d, steps=101), every=1 + (r >= 2)), ""),
    "logging rarely while the loss still falls": (
        lambda r, d: logged(curve(d, pace=90, steps=200), every=50 if r >= 2 else 1),
        "",
    ),
    "a banner with a number": (lambda r, d: [Library(f"Tip: try num_workers={r}"), *logged(curve(d))], ""),
    "a banner alone": (lambda r, d: [Library("Tip: try the logger" if r >= 2 else "Welcome")], "--bad-if 'Tip: try"),
    "a new warning": (
        lambda r, d: [Library("a.py:3: UserWarning: use loss=0.3")] * (r >= 2) + logged(curve(d)),
        "new warning, `UserWarning: use loss=0.3`",
    ),
    "versions, times and addresses": (
        lambda r, d: [f"Fri Dec 25 17:0{r}:11 2026 1.0.{r} <object at 0x7f3a{r}2c10> took 0.{r} s"],
        "",
    ),
    "a new spelling": (
        lambda r, d: ["[np.float64(1.5)] tensor(2., grad_fn=<AddBackward0>)" if r >= 2 else "[1.5] tensor(2.)"],
        "",
    ),
}


@pytest.mark.parametrize("kind", HARMLESS)
def test_harmless_differences_are_no_difference_and_are_named(kind):
    script, words = HARMLESS[kind]
    verdict = bisect(script).verdict
    assert verdict.outcome == "no_difference" and words in verdict.message, verdict.message


def test_a_line_with_other_numbers_or_an_id_is_not_called_new():
    def script(release, draws):
        name = "".join(after(release, draws).choices("abcdef", k=8))
        return [Library(f"{5000 + release} tok/s"), Library(f"Saved to {name}"), *logged(curve(draws, steps=20))]

    verdict = bisect(script).verdict
    assert verdict.outcome == "no_difference" and "new line" not in verdict.message, verdict.message


@pytest.mark.parametrize("value", [math.nan, 40.0])
def test_a_divergence_at_some_seeds(value):
    def script(release, draws):
        diverges = release >= 3 and random.Random(f"{release}/{draws.random()}").random() < 0.35
        return [f"loss={value if diverges else 0.2 + draws.gauss(0, 0.004)}"]

    verdict = bisect(script).verdict
    assert verdict.first == version(3) and verdict.findings[0].symptom == "loss: divergence", verdict.message


def test_each_of_two_regressions_is_a_finding_and_the_earlier_leads():
    verdict = bisect(lambda r, d: logged(curve(d, 1.2 if r >= 6 else 0.4 if r >= 2 else 0.2))).verdict
    assert [(f.first, f.effect, f.outcome) for f in verdict.findings] == [
        (version(n), "worse", "found") for n in (2, 6)
    ]
    assert f"see also lib {version(6)}" in verdict.message


@pytest.mark.parametrize("noisy", [False, True])
def test_many_small_steps_are_a_drift(noisy):
    verdict = bisect(lambda r, d: [f"loss={0.2 + 0.031 * r + noisy * after(r, d, r).gauss(0, 0.004)}"]).verdict
    assert verdict.outcome == "range" and version(1) in verdict.suspects and "drifts" in verdict.message


def test_what_the_budget_leaves_unexplained_is_said_and_gets_no_confidence():
    def script(release, draws):
        return [f"loss={1.234 if release >= 50 else 0.421 if release >= 9 else 0.211}"]

    verdict = bisect(script, 64, max_runs=13).verdict
    assert verdict.first == version(50) and verdict.confidence is None
    assert any(note.startswith("Left unexplained") for note in verdict.notes)


@pytest.mark.parametrize("crashes_first", [False, True])
def test_the_metric_that_was_asked_for_is_not_traded_for_a_crash(crashes_first):
    def script(release, draws):
        lines = training(release, draws, first=3, floor=0.4)
        return [BUG] if release == 7 and crashes_first else [*lines, BUG] if release == 7 else lines

    verdict = bisect(script, metric="loss").verdict
    assert [(f.symptom, f.first) for f in verdict.findings] == [
        ("loss: final level", version(3)),
        ("failure", version(7)),
    ]


def test_an_asked_metric_that_is_renamed_is_followed_under_its_new_name():
    verdict = bisect(
        lambda r, d: [f"{'accuracy' if r >= 2 else 'acc'}={0.61 if r >= 5 else 0.91}"], metric="acc"
    ).verdict
    assert verdict.first == version(5) and "acc 0.61" in verdict.message


def test_swapped_ends_do_not_make_the_regression_a_fix():
    verdict = bisect(lambda r, d: training(r, d, floor=0.4), good=version(7), bad=version(0)).verdict
    assert verdict.first == version(5) and "fixed" not in verdict.message and verdict.findings[0].effect == "worse"


@pytest.mark.parametrize("shown", [logged, bare])
def test_other_random_numbers_behind_a_pinned_seed_give_no_name(shown):
    verdict = bisect(lambda r, d: shown(pinned(r >= 3))).verdict
    assert verdict.outcome == "inconclusive" and "the seed is pinned" in verdict.message, verdict.message


@pytest.mark.parametrize(("floors", "first"), [((2e7, 1e4, 0.2), 5), ((math.nan, 9, 0.2), 5), ((9, 0.21, 0.2), 2)])
def test_the_first_fixed_release_reaches_the_level_of_the_good_end(floors, first):
    def script(release, draws):
        return logged(curve(draws, floors[(release >= 2) + (release >= 5)], steps=20))

    verdict = bisect(script, good=version(7), bad=version(0)).verdict
    assert verdict.first == version(first) and "first fixed" in verdict.message, verdict.message


def test_a_number_that_no_seed_reaches_is_said_to_be_so():
    verdict = bisect(lambda r, d: [f"loss={0.271 if r >= 6 else 0.201}"]).verdict
    assert any("same at every seed" in note for note in verdict.notes)


def test_a_difference_among_series_beyond_the_limit_is_no_all_clear():
    verdict = bisect(lambda r, d: [f"norm{n}={1.5 + (n == 230 and r >= 5)}" for n in range(240)]).verdict
    assert verdict.outcome == "inconclusive" and "40 series beyond the limit" in verdict.message


def test_all_says_when_its_budget_ended():
    verdict = bisect(lambda r, d: [BUG] * (r >= 20), 32, all=True, max_runs=20).verdict
    assert verdict.first == version(20) and any("releases not run" in note for note in verdict.notes)


@pytest.mark.parametrize(("earlier", "firsts"), [("(1, 2, 3)", [6]), ("[3, 2, 1]", [2, 6])])
def test_one_assert_that_fails_for_two_reasons(earlier, firsts):
    def script(release, draws):
        values = earlier if release in (2, 3) else "[0, 0, 0]" if release >= 6 else None
        return [Failure("AssertionError", "", "repro.py:3", f"it compared {values}")] if values else []

    assert [finding.first for finding in bisect(script, audit=None).verdict.findings] == [*map(version, firsts)]


@pytest.mark.parametrize(
    "options", [{"bad_if": r"grad is \w+"}, {"good_if": "^stepped"}, {"bad_if": "grad", "good_if": "st.p"}]
)
def test_patterns_judge_the_output_and_an_unrelated_crash_is_stepped_round(options):
    def script(release, draws):
        return (
            [BUG] if release == 3 else [Library("a.py:1: UserWarning: grad is None")] if release >= 5 else ["stepped"]
        )

    verdict = bisect(script, **options).verdict
    assert verdict.suspects == (version(5),) and "prints `" in verdict.message


@pytest.mark.parametrize(
    ("failure", "runs", "words"),
    [
        (Failure("NameError", "name 'modle' is not defined", "repro.py:4"), 1, "error in the script"),
        (Failure("ModuleNotFoundError", "No module named 'timm'"), 1, "provides timm with --with"),
        (Failure("exit 127"), 1, "--command"),
        (Failure("FileNotFoundError", "No such file: 'train.csv'"), 3, "--data"),
        (Failure("KeyError", "'DATA_ROOT'"), 3, "--env"),
    ],
)
def test_a_repro_that_cannot_start_is_told_so(failure, runs, words):
    outcome = bisect(lambda r, d: ["loading the data", failure])
    assert (outcome.verdict.outcome, outcome.verdict.fault, len(outcome.observations)) == ("error", "input", runs)
    assert words in outcome.verdict.message and "loading the data" in outcome.verdict.message


def test_an_import_that_fails_at_one_end_does_not_mean_swapped_ends():
    verdict = bisect(lambda r, d: [Failure("ImportError", "cannot import name 'Fabric'")] * (r < 2)).verdict
    assert verdict.outcome == "inconclusive" and "swapped" not in verdict.message and "Fabric" in verdict.message


ANIMALS = ["cat", "dog", "bird"]
RANDOM_WORDS = {
    "a generated text alone": lambda r, d: sample(d, SYLLABLES if r < 5 else ["<unk>"]),
    "a generated text beside the same loss": lambda r, d: logged(curve(d)) + sample(after(r, d, start=5), SYLLABLES),
    "labels with other names": lambda r, d: (
        logged(curve(d)) + predictions(ANIMALS[(d.randrange(3) + (r >= 5)) % 3] for _ in range(12))
    ),
    "a label before its confidence": lambda r, d: [
        f"Prediction: {ANIMALS[(d.randrange(3) + (r >= 5)) % 3]} (confidence {d.random():.2f})" for _ in range(20)
    ],
}


@pytest.mark.parametrize("kind", RANDOM_WORDS)
def test_random_words_that_differ_at_the_same_seed_are_no_all_clear_and_the_advice_finds_them(kind):
    verdict = bisect(RANDOM_WORDS[kind]).verdict
    assert verdict.outcome == "inconclusive" and "--judge change" in verdict.message, verdict.message
    assert bisect(RANDOM_WORDS[kind], judge="change").verdict.first == version(5)

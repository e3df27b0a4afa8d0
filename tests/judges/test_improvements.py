"""A check and a watch let an improvement through, so it must hide nothing that would have stopped them."""

import random

import pytest

from tests.rig.histories import at, bisect, curve, logged
from tests.rig.simulation import BUG, version

ASKERS = ["gate", "ends_only", "for_a_watch"]


def noisy(draws, level, is_new):
    """The seed moves both versions alike, and the new one a little more."""
    own = random.Random(f"{draws.trial.seed} {is_new}")
    return level * (1 + random.Random(draws.trial.seed).gauss(0, 0.1) + own.gauss(0, 0.08))


# What is printed after a training loss, and the finding that it gives where the second release is the new one.
BESIDES = {
    "a held-out loss": (lambda new, d: f"val_loss={noisy(d, 2 + new, new):.4f}", "worse", "val_loss"),
    "an unknown metric": (lambda new, d: f"val_crps={noisy(d, 2 + new, new):.4f}", "changed", "val_crps"),
    "a sentence": (lambda new, d: f"On the test set it is {noisy(d, 2 + new, new):.4f}", "changed", "test set"),
    "a long name": (lambda new, d: f"Squared error on the test set: {noisy(d, 2 + new, new):.4f}", "worse", "test_set"),
    "a bare number": (lambda new, d: f"{noisy(d, 2 + new, new):.4f}", "changed", "prints"),
    "a word": (lambda new, d: f"converged: {not new}", "changed", "False"),
    "a negated error": (lambda new, d: f"MSE: {-noisy(d, 2 + new, new):.4f}", "worse", "mse"),
}


def history(last_line, *, improves):
    def script(release, draws):
        losses = logged(curve(draws, floor=0.1 if release and improves else 0.3), name="train_loss")
        return [*losses, *at(1, last_line(release, draws))]

    return script


@pytest.mark.parametrize("asker", ASKERS)
@pytest.mark.parametrize("improves", [False, True], ids=["the same loss", "a better loss"])
@pytest.mark.parametrize("kind", BESIDES)
def test_a_better_loss_turns_no_failure_into_a_pass(kind, improves, asker):
    last_line, effect, words = BESIDES[kind]
    verdict = bisect(history(last_line, improves=improves), 2, **{asker: True}).verdict
    assert verdict.findings[0].effect == effect and words in verdict.message
    # A watch's first comparison has no notes, since a bisection follows it.
    is_told = improves and effect == "changed" and asker != "ends_only"
    assert ("train_loss is better, but" in " ".join(verdict.notes)) == is_told


@pytest.mark.parametrize("asker", ASKERS)
def test_a_better_loss_hides_no_flaky_crash(asker):
    def script(release, draws):
        crashes = release and draws.trial.seed >= 3 and draws.trial.seed % 4
        return [BUG] if crashes else history(lambda *_: "", improves=True)(release, draws)

    verdict = bisect(script, 2, **{asker: True}).verdict
    assert verdict.findings[0].effect == "worse" and "the bug" in verdict.message


@pytest.mark.parametrize("asker", ASKERS)
@pytest.mark.parametrize("improves", [False, True], ids=["the same curve", "a better curve"])
def test_a_better_curve_hides_no_damage_in_its_last_epoch(improves, asker):
    def script(release, draws):
        level = 0.8 + 0.05 * (release and improves) + draws.gauss(0, 0.002)
        values = [level - 0.3 / (1 + epoch) for epoch in range(59)]
        return logged([*values, 0.755 + draws.gauss(0, 0.002) if release else level], name="val_acc")

    assert bisect(script, 2, **{asker: True}).verdict.findings[0].effect == "worse"


@pytest.mark.parametrize(
    "last_line",
    [
        lambda new, d: "done",
        lambda new, d: f"Accuracy of the network on the 10000 test images: {noisy(d, 50 + 30 * new, new):.1f} %",
        lambda new, d: f"accuracy={0.7 + 0.2 * new + d.gauss(0, 0.001):.4f} lr=0.01",
        lambda new, d: f"neg_log_loss={-0.7 + 0.2 * new + d.gauss(0, 0.001):.4f}",
        lambda new, d: f"val_crps={noisy(d, 2, False):.4f}",
    ],
)
def test_an_improvement_alone_passes_and_says_which_way_was_taken_as_better(last_line):
    verdict = bisect(history(last_line, improves=True), 2, gate=True).verdict
    assert [finding.effect for finding in verdict.findings] == ["better"]
    assert "is taken as better" in " ".join(verdict.notes)


def test_a_bisection_leads_with_the_loss_that_is_worse():
    script = history(BESIDES["a held-out loss"][0], improves=True)
    verdict = bisect(lambda release, draws: script(release >= 5, draws)).verdict
    assert verdict.first == version(5) and "val_loss" in verdict.message


def test_a_watch_leads_with_a_change_and_not_with_an_earlier_improvement():
    def script(release, draws):
        return history(lambda *_: f"width={2.5 + (release >= 5)}", improves=True)(release >= 2, draws)

    assert bisect(script, for_a_watch=True).verdict.first == version(5)

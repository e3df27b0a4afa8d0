"""Evidence from a noisy number.

Model: value = level of the release + effect of the seed + noise. The effect of a seed is shared between releases,
which is what pairing seeds exploits; how much of the variance it holds is unknown and is integrated out, as are the
noise and the levels of the ends. A release most likely sits at the level of an end. Otherwise its level is its own,
and it is bad if that lies over a third of the way from the good end to the bad one, or beyond.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from bisector import tuning
from bisector.judges.evidence import LARGEST_EXPONENT, Evidence, Floats, log_sum

Sample = Sequence[tuple[int, float]]  # (seed, value)
_Frozen = tuple[tuple[int, float], ...]

# The prior chance that a release sits at neither end's level.
_OWN_LEVEL = 0.1
# A run may be an outlier, so its log-odds are capped, and so are those of a release.
_MOST_PER_RUN, _MOST_PER_RELEASE = 4.5, 200
# Variance between seeds over variance within one, and its prior.
_SEED_RATIO = np.array([0.0, 1.5, 10.0, 200.0])
_SEED_PRIOR = np.log([0.5, 0.15, 0.25, 0.1])
# Squared shifts, in variances, that a real difference between the ends may have.
_SHIFTS = np.array([1.0, 4.0, 16.0, 64.0, 1024.0])
_SHIFT_PRIOR = np.log([0.15, 0.25, 0.3, 0.2, 0.1])
# Fixed, evenly spread normal draws of (good level, bad level, noise): a lattice rule, so results never vary.
_DRAWS = np.array(
    [[statistics.NormalDist().inv_cdf((i * step % 47 + 0.5) / 47) for i in range(47)] for step in (1, 13, 28)]
)


@dataclass(frozen=True)
class _Fit:
    """Generalised least squares, one row per seed ratio. Columns: the good end, the bad end, then the groups."""

    levels: Floats
    # The levels' covariance, in units of the noise's variance, is diag(1 / runs) + shares @ between_seeds @ shares.T.
    # It is never written out, since a thousand releases would make it a million numbers.
    runs: Floats
    shares: Floats  # of each release's runs that are at each seed
    between_seeds: Floats
    residual: Floats
    freedom: int
    weight: Floats  # log prior and determinant terms of the restricted likelihood

    @property
    def gap(self) -> Floats:
        return self.levels[:, 1] - self.levels[:, 0]

    @cached_property
    def gap_variance(self) -> Floats:
        apart = self.shares[1] - self.shares[0]
        variance: Floats = 1 / self.runs[0] + 1 / self.runs[1] + self.between_seeds @ apart @ apart
        return variance

    @property
    def variance_about_the_ends(self) -> Floats:
        """Of each group, less the part that the variance of the ends already holds."""
        from_good, from_bad = self.shares[2:] - self.shares[0], self.shares[2:] - self.shares[1]
        variance: Floats = 1 / self.runs[2:] + (from_good @ self.between_seeds * from_bad).sum(axis=2)
        return variance

    def own_variance(self, ratio: int) -> Floats:
        """Of each level, without the part that all share, which no comparison between them sees."""
        through_seeds = self.shares @ self.between_seeds[ratio]
        whole = 1 / self.runs + (through_seeds * self.shares).sum(axis=1)
        # Releases with the same seeds have the same covariances, so two of each kind hold the least one.
        kinds: dict[bytes, list[int]] = {}
        for row, shares in enumerate(self.shares):
            kinds.setdefault(shares.tobytes(), []).append(row)
        rows = [row for kind in kinds.values() for row in kind[:2]]
        shared = (through_seeds[rows] @ self.shares[rows].T + np.diag(1 / self.runs[rows])).min()
        variance: Floats = np.maximum(whole - shared, 1 / self.runs)
        return variance


def _clipped(samples: Sequence[Sample]) -> Floats:
    """All values, centred on the good end, with outliers pulled in. NaN counts as far on the bad side."""
    ends = [[value for _, value in sample if math.isfinite(value)] for sample in samples[:2]]
    good, bad = (statistics.median(end) for end in ends)
    # For normal noise, 1.5 median deviations are one standard deviation.
    spread = 1.5 * statistics.median([abs(v - good) for v in ends[0]] + [abs(v - bad) for v in ends[1]])
    reach = max(2.5 * spread, abs(bad - good) / 2)
    values = np.array([value for sample in samples for _, value in sample]) - good
    finite = np.isfinite(values)
    reach = reach or float(np.abs(values[finite]).max()) or 1.0
    values[~finite] = math.inf if bad >= good else -math.inf
    clipped: Floats = np.clip(values, min(0, bad - good) - reach, max(0, bad - good) + reach)
    return clipped


def _fit(samples: Sequence[Sample], least_noise: float) -> _Fit:
    values = _clipped(samples)
    rows = [row for row, sample in enumerate(samples) for _ in sample]
    columns = [seed for sample in samples for seed, _ in sample]
    counts = np.zeros((len(samples), max(columns) + 1))
    np.add.at(counts, (rows, columns), 1)
    by_release, by_seed, per_seed = np.bincount(rows, values), np.bincount(columns, values), counts.sum(axis=0)

    shrink = _SEED_RATIO[:, None] / (1 + _SEED_RATIO[:, None] * per_seed)
    score = by_release - (shrink * by_seed) @ counts.T
    # The information is diag(runs) - counts @ diag(shrink) @ counts.T. Woodbury's identity inverts it over the seeds.
    runs = counts.sum(axis=1)
    shares = counts / runs[:, None]
    inner = np.eye(len(per_seed)) - shrink[:, :, None] * (counts.T @ shares)
    between_seeds = np.linalg.inv(inner) * shrink[:, None, :]
    levels = score / runs + (between_seeds @ (score @ shares)[:, :, None])[:, :, 0] @ shares.T
    freedom = max(1, len(values) - len(samples))
    residual = values @ values - shrink @ by_seed**2 - (levels * score).sum(axis=1)
    least = max(least_noise, 1e-4 * float(np.abs(values).max()), 1e-150)
    determinants = np.log1p(_SEED_RATIO[:, None] * per_seed).sum(axis=1) + np.linalg.slogdet(inner)[1]
    weight = _SEED_PRIOR - (determinants + np.log(runs).sum()) / 2
    return _Fit(levels, runs, shares, between_seeds, np.maximum(residual, freedom * least**2), freedom, weight)


@dataclass(frozen=True)
class Shift:
    """From the good end to the bad: its size, its standard error, and the spread between seeds.

    `evidence` is the Bayes factor for a shift against none, so it may be looked at after every run.
    """

    size: float
    error: float
    spread: float
    evidence: float


def shift(good: Sample, bad: Sample, least_noise: float = 0.0) -> Shift:
    return _shift(tuple(good), tuple(bad), least_noise)


# Every stage is called again after each result, mostly with samples that have not changed.
@lru_cache(maxsize=256)
def _shift(good: _Frozen, bad: _Frozen, least_noise: float) -> Shift:
    fit = _fit([good, bad], least_noise)
    explained = fit.gap**2 / fit.gap_variance
    prior = 1 + _SHIFTS[:, None] * (1 + _SEED_RATIO) / fit.gap_variance
    base = fit.weight - np.log(fit.gap_variance) / 2
    power = (fit.freedom + 1) / 2
    same = base - power * np.log(fit.residual + explained)
    differ = _SHIFT_PRIOR[:, None] + base - np.log(prior) / 2 - power * np.log(fit.residual + explained / prior)
    best = int(np.argmax(fit.weight - fit.freedom / 2 * np.log(fit.residual)))
    noise = fit.residual[best] / fit.freedom
    return Shift(
        size=float(fit.gap[best]),
        error=math.sqrt(noise * fit.gap_variance[best]),
        spread=math.sqrt(noise * (1 + _SEED_RATIO[best])),
        evidence=math.exp(min(LARGEST_EXPONENT, float(log_sum(differ.ravel()) - log_sum(same)))),
    )


def surprise(one: Sample, other: Sample) -> float:
    """How unlikely the gap between two small samples is by chance, in standard normal deviations."""

    def deviations(mean: float, squares: float, freedom: int, weight: float) -> float:
        # Wallace's approximation of Student's t.
        return math.sqrt((freedom - 0.5) * math.log1p(weight * mean * mean / max(squares, 1e-100)))

    def centred(values: Sequence[float]) -> tuple[float, float]:
        mean = sum(values) / len(values)
        return mean, sum((value - mean) ** 2 for value in values)

    (a, of_a), (b, of_b) = (centred([value for _, value in sample]) for sample in (one, other))
    unpaired = deviations(b - a, of_a + of_b, len(one) + len(other) - 2, 1 / (1 / len(one) + 1 / len(other)))
    first, second = dict(one), dict(other)
    gaps = [second[seed] - first[seed] for seed in sorted(first.keys() & second.keys())]
    return max(unpaired, deviations(*centred(gaps), len(gaps) - 1, len(gaps))) if len(gaps) > 1 else unpaired


def weigh(good: Sample, bad: Sample, groups: Sequence[Sample], least_noise: float = 0.0) -> Evidence:
    """`groups` are the releases between the ends."""
    return _weigh(tuple(good), tuple(bad), tuple(map(tuple, groups)), least_noise)


@lru_cache(maxsize=32)
def _weigh(good: _Frozen, bad: _Frozen, groups: tuple[_Frozen, ...], least_noise: float) -> Evidence:
    fit = _fit([good, bad, *groups], least_noise)
    # Importance sampling, a little wider than the noise's posterior. Arrays are (seed ratio, draw, group).
    log_scale = _DRAWS[2] * 1.2 / math.sqrt(2 * fit.freedom) + 0.5 / fit.freedom
    noise = np.sqrt(fit.residual / fit.freedom)[:, None] * np.exp(log_scale)
    weight = fit.weight[:, None] - fit.freedom * (np.log(noise) + np.exp(-2 * log_scale) / 2) + _DRAWS[2] ** 2 / 2
    end_error = noise * np.sqrt(fit.gap_variance / 2)[:, None]
    low = (fit.levels[:, :1] + end_error * _DRAWS[0])[:, :, None]
    high = (fit.levels[:, 1:2] + end_error * _DRAWS[1])[:, :, None]

    runs = fit.runs[2:]
    error = noise[:, :, None] * np.sqrt(np.maximum(fit.variance_about_the_ends, 1 / runs))[:, None, :]
    level = fit.levels[:, None, 2:]

    gap = (np.abs(fit.gap)[:, None] + noise)[:, :, None]
    elsewhere = _OWN_LEVEL / (math.pi * gap * (1 + ((level - (low + high) / 2) / gap) ** 2))
    past = np.sign(fit.gap)[:, None, None] * (level - low - tuning.BAD_FROM * (high - low)) / error
    most = np.minimum(_MOST_PER_RUN * runs, _MOST_PER_RELEASE)
    # With the factor 1.7, the logistic curve follows the normal distribution's.
    beyond = np.exp(np.clip(1.7 * past, -most, most))
    peak = (1 - _OWN_LEVEL) / (math.sqrt(2 * math.pi) * error)
    if_good = np.log(peak * np.exp(-(((level - low) / error) ** 2) / 2) + 2 * elsewhere / (1 + beyond))
    if_bad = np.log(peak * np.exp(-(((level - high) / error) ** 2) / 2) + 2 * elsewhere / (1 + 1 / beyond))

    best = int(np.argmax(weight.max(axis=1)))
    separation = abs(fit.gap[best]) / math.sqrt(fit.residual[best] / fit.freedom)
    misread = max(0.01, statistics.NormalDist().cdf(-separation / 2))
    shape = (weight.size, len(groups))
    return Evidence(
        weight.ravel(),
        np.maximum(if_good, if_bad - most).reshape(shape),
        np.maximum(if_bad, if_good - most).reshape(shape),
        looks_new=(misread, 1 - misread),
        is_unanimous=False,
        confirmations=(2, 2),
        levels=fit.levels[best],
        errors=math.sqrt(fit.residual[best] / fit.freedom) * np.sqrt(fit.own_variance(best)),
    )


def certain(verdicts: Sequence[bool]) -> Evidence:
    """Evidence from a deterministic script, where one run says whether a release is bad."""
    bad = np.array([verdicts], dtype=float)
    return Evidence(np.zeros(1), -20 * bad, -20 * (1 - bad), (0.0, 1.0), is_unanimous=True, confirmations=(1, 1))

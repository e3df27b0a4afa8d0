"""The fit never writes out its matrices. Here they are written out, as a textbook would."""

import random

import numpy as np
import pytest

from bisector.judges import level_model


@pytest.mark.parametrize("seed", range(20))
def test_the_fit_is_generalised_least_squares(seed):
    draws = random.Random(seed)
    seeds = [draws.sample(range(5), draws.randint(1, 4)) for _ in range(draws.randint(2, 9))]
    samples = [[(one, draws.gauss(row % 2, 1)) for one in own] for row, own in enumerate(seeds)]
    fit, values = level_model._fit(samples, 0.0), level_model._clipped(samples)
    of_release = np.eye(len(seeds))[[row for row, own in enumerate(seeds) for _ in own]]
    of_seed = np.eye(5)[[one for own in seeds for one in own]]
    runs = of_release.sum(axis=0)
    for number, ratio in enumerate(level_model._SEED_RATIO):
        noise = np.eye(len(values)) + ratio * of_seed @ of_seed.T
        information = of_release.T @ np.linalg.solve(noise, of_release)
        cov = np.linalg.inv(information)
        weight = level_model._SEED_PRIOR[number] - (np.linalg.slogdet(noise)[1] + np.linalg.slogdet(information)[1]) / 2
        assert fit.levels[number] == pytest.approx(cov @ of_release.T @ np.linalg.solve(noise, values), abs=1e-8)
        assert fit.weight[number] == pytest.approx(weight)
        assert fit.gap_variance[number] == pytest.approx(cov[0, 0] + cov[1, 1] - 2 * cov[0, 1])
        about_the_ends = cov.diagonal()[2:] - cov[0, 2:] - cov[1, 2:] + cov[0, 1]
        assert fit.variance_about_the_ends[number] == pytest.approx(about_the_ends)
        assert fit.own_variance(number) == pytest.approx(np.maximum(cov.diagonal() - cov.min(), 1 / runs))

"""The clustering against its own equations, written again with numpy, and against scenes whose answer is known."""

import numpy as np
import pytest

from bench.observations import (
    EARS,
    OUTLIER,
    bearings_of,
    mixture_from,
    observations,
    positions_of,
    seat,
    sights,
    sounds,
    talkers_by_bic,
)
from edge_avloc.fusion import gem
from edge_avloc.fusion.directions import Directions
from edge_avloc.rig.acoustics import MicrophoneArray

SQUARE = MicrophoneArray(np.array([[0.06, 0.06, 0], [0.06, -0.06, 0], [-0.06, -0.06, 0], [-0.06, 0.06, 0]]), False)
TABLE_M = np.array([seat(25, 1.5, -0.1), seat(0, 2.4, 0.1), seat(-28, 1.9)])


def scene(rng, people_m, points, cells, strays=0, echoes=0, array=EARS):
    bearings, point_owners = sights(rng, people_m, points, strays)
    itds, itd_owners = sounds(rng, people_m, cells, echoes, array)
    return observations(bearings, itds, Directions(array)), point_owners, itd_owners


def random_problem(seed):
    """One to four people anywhere round the head, some unseen or silent, with priors that are off."""
    rng, array = np.random.default_rng(seed), (EARS, SQUARE)[seed % 2]
    count = rng.integers(1, 5)
    people_m = np.array([seat(*rng.uniform([-180, 0.8, -0.6], [180, 4, 0.6])) for _ in range(count)])
    visible = rng.random(count) < 0.7
    data, *_ = scene(rng, people_m, visible * rng.integers(1, 40, count), rng.integers(0, 25, count), 40, 15, array)
    return mixture_from(people_m + rng.normal(0, 0.08, people_m.shape), visible, data), data, array, count


def nearest_alias(value, period):
    return (value + period / 2) % period - period / 2


def joint_densities(mixture, data, array, bearings):
    """Equations (4) to (6) times the mixing shares: a column for each speaker, then the outliers'."""
    _, elevation, inverse_range = mixture.prior.T
    per_metre = np.column_stack([inverse_range / np.cos(elevation), inverse_range, inverse_range**2])
    variance = per_metre**2 * mixture.spread_m2 + data.point_noise
    residuals = data.points[:, None] - bearings
    residuals[..., 0] = nearest_alias(residuals[..., 0], 2 * np.pi)
    seen = mixture.visible * (np.exp(-0.5 * residuals**2 / variance) / np.sqrt(2 * np.pi * variance)).prod(axis=2)

    itds, freedom = data.itds, len(array.positions_m) - 1
    late_s = nearest_alias(itds.seconds[:, None] - array.itds_s(positions_of(bearings)), itds.period_s[:, None, None])
    misfit = freedom * (late_s**2).mean(axis=2) / (itds.variance_s2[:, None] * mixture.itd_scale)
    heard = np.exp(-0.5 * misfit) / mixture.itd_scale ** (freedom / 2)
    return (
        np.column_stack([seen, np.full(len(seen), 1 / gem.VIEW_VOLUME)]) * mixture.point_share,
        np.column_stack([heard, data.echo_density]) * mixture.itd_share,
    )


def log_posterior(mixture, data, array, bearings):
    """Up to the priors on shares and spreads, which do not depend on `bearings`."""
    seen, heard = joint_densities(mixture, data, array, bearings)
    prior = -0.5 * ((bearings - mixture.prior) ** 2 / mixture.prior_variance).sum()
    return np.log(seen.sum(axis=1)).sum() + data.itds.reliability @ np.log(heard.sum(axis=1)) + prior


def owners(posterior):
    likeliest = posterior.argmax(axis=1)
    return np.where(likeliest == posterior.shape[1] - 1, OUTLIER, likeliest)


def errors_m(mixture, people_m):
    return np.linalg.norm(positions_of(mixture.bearing) - people_m, axis=1)


@pytest.mark.parametrize("seed", range(12))
def test_posteriors_follow_bayes_rule(seed):
    mixture, data, array, count = random_problem(seed)
    gem.fit(mixture, data, count, 2, False)
    joints = joint_densities(mixture, data, array, mixture.bearing)
    for posterior, joint in zip((mixture.point_posterior, mixture.itd_posterior), joints):
        np.testing.assert_allclose(posterior, joint / joint.sum(axis=1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_gradient_matches_finite_differences(seed):
    mixture, data, array, count = random_problem(seed)
    gem.fit(mixture, data, count, 1, False)  # leaves the prior, so that its pull counts too
    gradient, hessian = np.empty(3), np.empty((3, 3))
    for n, nudges in enumerate(1e-6 * np.eye(3 * count).reshape(count, 3, count, 3)):
        gem.linearise(mixture, n, gradient, hessian)
        above, below = (
            np.array([log_posterior(mixture, data, array, mixture.bearing + sign * nudge) for nudge in nudges])
            for sign in (1, -1)
        )
        np.testing.assert_allclose(gradient, (above - below) / 2e-6, rtol=1e-4, atol=1e-3)
        assert np.linalg.eigvalsh(hessian).min() > 0


@pytest.mark.parametrize("relaxed", [False, True])
def test_objective_never_falls(relaxed):
    for seed in range(60):
        mixture, data, _, count = random_problem(seed)
        objectives = [gem.fit(mixture, data, count, iterations, relaxed) for iterations in range(15)]
        assert np.diff(objectives).min() > -1e-5, seed
        assert objectives[-1] > objectives[0], seed


@pytest.mark.parametrize("seed", range(6))
def test_converges_to_a_maximum(seed):
    mixture, data, array, count = random_problem(seed)
    gem.fit(mixture, data, count, 200, False)
    best = log_posterior(mixture, data, array, mixture.bearing)
    for nudge in np.random.default_rng(seed).normal(0, 1e-3, (20, count, 3)):
        assert log_posterior(mixture, data, array, mixture.bearing + nudge) < best


@pytest.mark.parametrize("relaxed", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_recovers_clusters_outliers_and_who_speaks(seed, relaxed):
    rng = np.random.default_rng(seed)
    data, point_owners, itd_owners = scene(rng, TABLE_M, [150, 400, 150], [60, 0, 40], strays=500, echoes=30)
    mixture = mixture_from(TABLE_M + rng.normal(0, 0.08, (3, 3)), True, data)
    gem.fit(mixture, data, 3, 22, relaxed)
    assert errors_m(mixture, TABLE_M).max() < 0.025
    np.testing.assert_allclose(np.sqrt(mixture.spread_m2), 0.05, rtol=0.15)
    np.testing.assert_allclose(mixture.point_share, np.array([150, 400, 150, 500]) / 1200, atol=0.02)
    assert (owners(mixture.point_posterior) == point_owners).mean() > 0.97
    assert (owners(mixture.itd_posterior) == itd_owners)[itd_owners != OUTLIER].mean() > 0.75
    np.testing.assert_allclose(mixture.itd_share, np.array([60, 0, 40, 30]) / 130, atol=0.13)


@pytest.mark.parametrize("azimuth_deg", [-179.5, -90, 10, 135, 180])
def test_either_sense_alone_finds_someone_anywhere_round_the_head(azimuth_deg):
    rng, person_m = np.random.default_rng(1), seat(azimuth_deg, 2.0)[None]
    for points, cells in ((80, 0), (0, 80)):
        data, *_ = scene(rng, person_m, [points], [cells], array=SQUARE)
        mixture = mixture_from(seat(azimuth_deg - 4, 2.0), points > 0, data)
        gem.fit(mixture, data, 1, 10, False)
        assert abs(nearest_alias(np.degrees(mixture.bearing[0, 0]) - azimuth_deg, 360)) < 1


def test_with_no_points_and_no_sound_the_prior_stands():
    data, *_ = scene(np.random.default_rng(0), TABLE_M, [0, 0, 0], [0, 0, 0])
    mixture = mixture_from(TABLE_M, True, data)
    assert np.isfinite(gem.fit(mixture, data, 3, 5, False))
    np.testing.assert_allclose(mixture.bearing, bearings_of(TABLE_M))
    np.testing.assert_allclose([mixture.point_share, mixture.itd_share], 0.25)


def test_with_nobody_everything_is_an_outlier():
    data, *_ = scene(np.random.default_rng(0), TABLE_M, [9, 9, 9], [5, 5, 5])
    mixture = mixture_from(TABLE_M, True, data)
    assert np.isfinite(gem.fit(mixture, data, 0, 5, False))
    np.testing.assert_allclose(np.append(mixture.point_posterior[:, -1], mixture.itd_posterior[:, -1]), 1)


def test_two_people_on_one_spot_share_it_evenly():
    twins_m = TABLE_M[[0, 0]]
    data, *_ = scene(np.random.default_rng(0), twins_m, [60, 60], [20, 20])
    mixture = mixture_from(twins_m, True, data)
    gem.fit(mixture, data, 2, 22, False)
    assert errors_m(mixture, twins_m).max() < 0.03
    np.testing.assert_allclose([mixture.point_share[:2], mixture.itd_share[:2]], 0.5, atol=0.05)


def test_identical_points_do_not_collapse_the_spread():
    data, *_ = scene(np.random.default_rng(0), TABLE_M, [30], [0])
    data.points[:] = bearings_of(TABLE_M[0])
    mixture = mixture_from(TABLE_M[0], True, data)
    assert np.isfinite(gem.fit(mixture, data, 1, 50, False))
    np.testing.assert_allclose(np.sqrt(mixture.spread_m2), gem.SPREAD_M[0])


@pytest.mark.parametrize("place_m", [(0, 0, 0), (0, 0, 2), (0, 0.0875, 0), (0, 2, 0), (1e4, 0, 0)])
def test_singular_places_stay_finite(place_m):
    """The head's centre, overhead, on a microphone, on the pair's axis, and at the horizon."""
    person_m = np.array([place_m], float)
    data, *_ = scene(np.random.default_rng(0), person_m, [20], [20], strays=5, echoes=5)
    mixture = mixture_from(person_m, True, data)
    assert np.isfinite(gem.fit(mixture, data, 1, 10, False))
    assert all(np.isfinite(array).all() for array in mixture)


def test_a_fit_owes_nothing_to_the_one_before():
    data, *_ = scene(np.random.default_rng(0), TABLE_M, [40, 40, 40], [20, 0, 20], strays=30, echoes=10)
    fresh, used = mixture_from(TABLE_M[:2], True, data), mixture_from(TABLE_M, True, data)
    gem.fit(used, data, 3, 7, True)
    assert gem.fit(used, data, 2, 4, False) == pytest.approx(gem.fit(fresh, data, 2, 4, False))
    np.testing.assert_allclose(used.bearing[:2], fresh.bearing)


@pytest.mark.parametrize(
    ("array", "azimuths_deg"), [(EARS, []), (EARS, [20]), (EARS, [-40, 5, 45]), (SQUARE, [-120, 10, 150])]
)
def test_bic_counts_the_talkers(array, azimuths_deg):
    people_m, right = np.array([seat(azimuth, 1.7) for azimuth in azimuths_deg]).reshape(-1, 3), 0
    for rng in map(np.random.default_rng, range(10)):
        found_m = talkers_by_bic([sounds(rng, people_m, [30] * len(people_m), 20, array)[0] for _ in range(8)], array)
        found_deg = np.sort(np.degrees(bearings_of(found_m)[:, 0]))
        right += len(found_deg) == len(azimuths_deg) and np.allclose(found_deg, azimuths_deg, atol=4)
    assert right >= 9

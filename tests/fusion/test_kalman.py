"""The weighted filter against a textbook one and the poster's block system, and the weights that it is given."""

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.optimize import minimize_scalar
from scipy.stats import norm

from edge_avloc.fusion import kalman
from edge_avloc.fusion.weights import StreamWeight, oracle_weight

WEIGHTS = [0.0, 1e-6, 0.3, 0.5, 0.999, 1.0]
NO_ROWS = np.empty((0, 5))
NOISE_M2_S3 = np.array([0.05, 0.2, 0.01])


def random_belief(rng):
    root = rng.normal(0, 0.2, (6, 6))
    return rng.normal(size=6), root @ root.T + 1e-4 * np.eye(6)


def random_stream(rng, rows, scale=1.0):
    """`scale` is the unit: an ITD's rows are some ten thousand times smaller than a position's."""
    return np.column_stack([scale * rng.normal(size=(rows, 4)), scale**2 * rng.uniform(1e-3, 0.1, rows)])


def random_problem(seed):
    rng = np.random.default_rng(seed)
    return *random_belief(rng), random_stream(rng, rng.integers(1, 13), 1e-4), random_stream(rng, 3)


def matrices(stream):
    """C, y - Cx and R."""
    return np.pad(stream[:, :3], ((0, 0), (0, 3))), stream[:, kalman.INNOVATION], np.diag(stream[:, kalman.VARIANCE])


def updated(state, covariance, audio, video, weight):
    state, covariance = state.copy(), covariance.copy()
    kalman.update(state, covariance, audio, video, weight, np.full((2, 6), np.nan))
    return state, covariance


def textbook(state, covariance, *weighted_streams):
    scaled = [stream / [1, 1, 1, 1, weight] for stream, weight in weighted_streams if weight]
    c, innovation, r = matrices(np.vstack(scaled))
    gain = covariance @ c.T @ np.linalg.inv(c @ covariance @ c.T + r)
    return state + gain @ innovation, (np.eye(6) - gain @ c) @ covariance


def poster(state, covariance, audio, video, weight):
    """Algorithm 1, which solves for both gains at once."""
    (c_a, y_a, r_a), (c_v, y_v, r_v), rest = matrices(audio), matrices(video), 1 - weight
    s_a, s_v = np.linalg.inv(r_a) @ c_a @ covariance, np.linalg.inv(r_v) @ c_v @ covariance
    blocks = np.block([[weight * s_a @ c_a.T, rest * s_a @ c_v.T], [weight * s_v @ c_a.T, rest * s_v @ c_v.T]])
    gains = np.linalg.solve(np.eye(len(blocks)) + blocks, np.vstack([s_a, s_v])).T
    k_a, k_v = weight * gains[:, : len(audio)], rest * gains[:, len(audio) :]
    return state + k_a @ y_a + k_v @ y_v, (np.eye(6) - k_a @ c_a - k_v @ c_v) @ covariance


def assert_same(belief, expected, tolerance=1e-8):
    for ours, theirs in zip(belief, expected):
        np.testing.assert_allclose(ours, theirs, atol=tolerance)


@pytest.mark.parametrize("weight", WEIGHTS)
def test_update_is_a_textbook_filter_with_scaled_variances(weight):
    for state, covariance, audio, video in map(random_problem, range(30)):
        expected = textbook(state, covariance, (audio, weight), (video, 1 - weight))
        assert_same(updated(state, covariance, audio, video, weight), expected)


@pytest.mark.parametrize("weight", WEIGHTS)
def test_update_solves_the_posters_block_system(weight):
    for problem in map(random_problem, range(30)):
        assert_same(updated(*problem, weight), poster(*problem, weight))


@pytest.mark.parametrize("weight", WEIGHTS)
def test_a_missing_stream_leaves_the_whole_weight_to_the_other(weight):
    state, covariance, audio, video = random_problem(0)
    assert_same(updated(state, covariance, audio, NO_ROWS, weight), textbook(state, covariance, (audio, 1)))
    assert_same(updated(state, covariance, NO_ROWS, video, weight), textbook(state, covariance, (video, 1)))
    assert_same(updated(state, covariance, NO_ROWS, NO_ROWS, weight), (state, covariance), 0)


@pytest.mark.parametrize(("dt_s", "coast_s"), [(0.0, 1.0), (0.12, 3.0), (0.12, 0.8), (60.0, 0.8)])
def test_prediction_follows_a_fading_velocity(dt_s, coast_s):
    state, covariance = random_belief(np.random.default_rng(0))
    transition = expm(dt_s * np.kron([[0, 1], [0, -1 / coast_s]], np.eye(3)))
    expected = transition @ state, transition @ covariance @ transition.T
    kalman.predict(state, covariance, dt_s, np.zeros(3), coast_s)
    assert_same((state, covariance), expected)


def test_without_fading_the_process_noise_is_white_acceleration():
    covariance, dt_s = np.zeros((6, 6)), 0.12
    kalman.predict(np.zeros(6), covariance, dt_s, NOISE_M2_S3, 1e5)
    expected = np.kron([[dt_s**3 / 3, dt_s**2 / 2], [dt_s**2 / 2, dt_s]], np.diag(NOISE_M2_S3))
    np.testing.assert_allclose(covariance, expected, rtol=1e-5)


def test_covariance_stays_symmetric_and_positive_for_long():
    rng, scratch = np.random.default_rng(0), np.empty((2, 6))
    state, covariance = random_belief(rng)
    for step in range(3000):
        kalman.predict(state, covariance, rng.choice([0.0, 0.12, 5.0], p=[0.1, 0.89, 0.01]), NOISE_M2_S3, 3.0)
        audio, video = random_stream(rng, rng.integers(7), 1e-4), random_stream(rng, 3 * (step % 500 < 200))
        video[:, kalman.VARIANCE] *= 1e-5
        kalman.update(state, covariance, audio, video, rng.random(), scratch)
        assert np.linalg.eigvalsh(covariance).min() > 0
    np.testing.assert_allclose(covariance, covariance.T, atol=1e-10)


def test_oracle_is_the_maximum_of_its_objective():
    def loss(weight, log_audio, log_video, mean, variance):
        return -(norm.logpdf(weight, mean, variance**0.5) + weight * log_audio + (1 - weight) * log_video)

    oracles = []
    for case in np.random.default_rng(0).uniform([-10, -10, 0.1, 0.01], [3, 3, 0.9, 0.2], (40, 4)):
        oracles.append(oracle_weight(case[0] - case[1], *case[2:]))
        best = minimize_scalar(loss, bounds=(0, 1), args=tuple(case), method="bounded")
        assert oracles[-1] == pytest.approx(best.x, abs=1e-4)
    assert {0.0, 1.0} < set(oracles)


def weights_after(weight, audio_deg, video_deg):
    values = []
    for audio_rad, video_rad in np.radians([audio_deg, video_deg]).T:
        weight.observe(abs(audio_rad), video_rad)
        values.append(weight.value)
    return np.array(values)


def test_run_time_weight_turns_to_sound_while_the_picture_is_noisy():
    rng, weight = np.random.default_rng(0), StreamWeight()
    assert weight.value < 0.2
    clean, noisy, again = (weights_after(weight, *rng.normal(0, [[3], [deg]], (2, 60))) for deg in (0.3, 15, 0.3))
    assert np.median(clean) < 0.2 and np.median(again[30:]) < 0.2
    assert np.median(noisy) > 0.99


def test_run_time_weight_does_not_blame_the_picture_for_a_filter_that_lags():
    rng = np.random.default_rng(0)
    lag_deg = 3 * np.sin(np.linspace(0, np.pi, 20))  # someone sets off, and both streams are ahead of the filter
    assert weights_after(StreamWeight(), rng.normal(lag_deg, 3), rng.normal(lag_deg, 0.3)).max() < 0.5


@pytest.mark.parametrize(("audio_deg", "video_deg"), [(0, 0), (0, 180), (1e9, 0)])
def test_run_time_weight_always_leaves_vision_a_say(audio_deg, video_deg):
    values = weights_after(StreamWeight(), np.full(5000, audio_deg), video_deg * (-1) ** np.arange(5000))
    assert ((values >= 0) & (values < 1)).all()

"""The GEM and Kalman kernels against scikit-learn and filterpy, and what they allocate once warm."""

import os

os.environ |= {"NUMBA_NRT_STATS": "1", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}  # read on import

import sys
import time
import timeit
import warnings

import numba
import numpy as np
from filterpy.kalman import KalmanFilter
from numba.core.runtime import rtsys
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from bench.observations import mixture_from, observations, seat, sights, sounds
from edge_avloc.fusion import gem, kalman
from edge_avloc.messages import WINDOW_S

TARGET_RATIO = 10
SPEAKERS, ITERATIONS = 3, 22
NOISE_M2_S3, AUDIO_WEIGHT = np.full(3, 0.05), 0.3
NO_FADING_S = 1e6


def microseconds(*jobs):
    """CPU time for a call of each. They take turns, and the best round counts, since other work only slows one."""
    timers = [timeit.Timer(job, timer=time.thread_time) for job in jobs]
    calls = [max(1, int(0.02 / min(timer.repeat(3, 1)))) for timer in timers]
    return 1e6 * np.min([[timer.timeit(n) / n for timer, n in zip(timers, calls)] for _ in range(15)], axis=0)


def allocations(kernel, *arguments):
    """For each call from compiled code. A call from Python also wraps each array argument, which is numba's doing."""

    @numba.njit
    def repeat(times, arguments):
        for _ in range(times):
            kernel(*arguments)

    def count(times):
        before = rtsys.get_allocation_stats().alloc
        repeat(times, arguments)
        return rtsys.get_allocation_stats().alloc - before

    repeat(1, arguments)
    return (count(100) - count(0)) / 100


def clustering(rng):
    """The paper's size. scikit-learn gets the same start, and has no outlier class and no sound to attend to."""
    people_m = np.array([seat(25, 1.5), seat(0, 2.4), seat(-28, 1.9)])
    data = observations(sights(rng, people_m, [250, 550, 250], 150)[0], sounds(rng, people_m, [7, 0, 0], 2)[0])
    mixture = mixture_from(people_m + rng.normal(0, 0.08, (SPEAKERS, 3)), True, data)
    start = {"means_init": mixture.prior, "weights_init": np.full(SPEAKERS, 1 / 3), "precisions_init": 400 * np.eye(3)}
    theirs = GaussianMixture(
        SPEAKERS, covariance_type="tied", tol=0, max_iter=ITERATIONS, init_params="random_from_data", **start
    )
    assert theirs.fit(data.points).n_iter_ == ITERATIONS
    arguments = mixture, data, SPEAKERS, ITERATIONS, False
    return *microseconds(lambda: gem.fit(*arguments), lambda: theirs.fit(data.points)), allocations(gem.fit, *arguments)


def filtering(rng):
    """One prediction and one update, with one ITD and three video rows. filterpy gets its variances ready scaled."""
    rows = np.column_stack([rng.normal(size=(4, 4)), rng.uniform(0.01, 0.1, 4)])
    state, covariance = np.zeros(6), np.eye(6)
    prediction = state, covariance, WINDOW_S, NOISE_M2_S3, NO_FADING_S
    update = state, covariance, rows[:1], rows[1:], AUDIO_WEIGHT, np.empty((2, 6))

    theirs, measured = KalmanFilter(dim_x=6, dim_z=4), rows[:, kalman.INNOVATION].copy()
    theirs.F = np.kron([[1, WINDOW_S], [0, 1]], np.eye(3))
    theirs.Q = np.kron([[WINDOW_S**3 / 3, WINDOW_S**2 / 2], [WINDOW_S**2 / 2, WINDOW_S]], np.diag(NOISE_M2_S3))
    theirs.H = np.pad(rows[:, :3], ((0, 0), (0, 3)))
    theirs.R = np.diag(rows[:, kalman.VARIANCE] / [AUDIO_WEIGHT, *[1 - AUDIO_WEIGHT] * 3])

    def our_step():
        kalman.predict(*prediction)
        kalman.update(*update)

    def their_step():
        theirs.predict()
        theirs.update(measured)

    our_step()
    their_step()
    assert np.allclose(state, theirs.x.ravel(), atol=1e-6) and np.allclose(covariance, theirs.P, atol=1e-6)
    allocated = allocations(kalman.predict, *prediction) + allocations(kalman.update, *update)
    return *microseconds(our_step, their_step), allocated


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    assert allocations(numba.njit(lambda size: np.ones(size)), 3) == 1, "the counter must see an allocation"
    rng, met = np.random.default_rng(0), True
    print(f"{'':<28}{'ours, µs':>10}{'theirs, µs':>12}{'ratio':>8}{'allocations':>13}")
    for label, measure in (("GEM / scikit-learn", clustering), ("Kalman step / filterpy", filtering)):
        ours, theirs, allocated = measure(rng)
        print(f"{label:<28}{ours:10.1f}{theirs:12.1f}{theirs / ours:8.1f}{allocated:13g}")
        met &= theirs / ours >= TARGET_RATIO and not allocated
    if not met:
        sys.exit(f"Missed: the targets are a ratio of {TARGET_RATIO} and no allocation.")


if __name__ == "__main__":
    main()

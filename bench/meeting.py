"""The clustering paper's meeting, simulated: five talkers, three in view, with 1200 points and 9 ITDs a window.

It compares the two gains and the fixed-point M step that the paper tried and dropped, then lets BIC count the talkers.
"""

from collections import Counter

import numpy as np

from bench.observations import (
    EARS,
    mixture_from,
    observations,
    positions_of,
    seat,
    sights,
    sounds,
    talkers_by_bic,
)
from edge_avloc.fusion import gem

SEATS = np.array([(27, 1.6, -0.1), (0, 2.2, 0.0), (-25, 1.8, -0.1), (60, 1.3, -0.1), (-58, 1.4, -0.1)])
PEOPLE, IN_VIEW = len(SEATS), 3
POINTS, STRAYS = [200, 550, 200], 250  # as in the paper, the middle talker has most
CELLS, ECHO_SHARE = 9, 0.2
GUESS_M = 0.08  # how far off a cold start is, along each axis
MEETINGS, MAX_ITERATIONS, CONVERGED = 100, 200, 1e-3
FIXED_POINT_ROUNDS = 5
TURN_WINDOWS = 8


def seated(rng):
    return np.array([seat(*place) for place in rng.normal(SEATS, [2, 0.1, 0.05])])


def heard(rng, people_m, speakers, cells):
    echoes = round(ECHO_SHARE * cells)
    return sounds(rng, people_m, np.bincount(np.resize(speakers, cells - echoes), minlength=PEOPLE), echoes)[0]


def constant_gain(mixture, data, _):
    gem.maximise(mixture, data, PEOPLE, 1.0)


def relaxed_gain(mixture, data, iteration):
    gem.maximise(mixture, data, PEOPLE, 0.5 + 0.5 / (iteration + 1))


def fixed_point(mixture, data, _):
    """Sets equation (14) to zero, solves it for the position in its visual and prior terms, and iterates that."""
    m, start = mixture, mixture.bearing.copy()
    precision = m.point_count[:-1, None] / m.point_variance + 1 / m.prior_variance
    pull = m.point_sum / m.point_variance + (m.prior - start) / m.prior_variance
    bearing = start
    for _ in range(FIXED_POINT_ROUNDS):
        itd_s, *nudged_s = (EARS.itds_s(positions_of(bearing + nudge)) for nudge in 1e-6 * np.eye(4, 3, -1))
        residual = (m.itd_sum - m.itd_precision[:, None] * (itd_s - m.itd_mean)) / m.itd_scale[:, None]
        bearing = start + (pull + residual * (np.hstack(nudged_s) - itd_s) / 1e-6) / precision
    gem.maximise(m, data, PEOPLE, 1.0)  # for its shares and variances, so that only the positions' step differs
    m.bearing[:] = bearing


def converge(mixture, data, maximise):
    """The iterations until the objective stands still, and its last value."""
    gem.start(mixture, PEOPLE)
    objective = gem.expect(mixture, data, PEOPLE)
    for iteration in range(MAX_ITERATIONS):
        maximise(mixture, data, iteration)
        before, objective = objective, gem.expect(mixture, data, PEOPLE)
        if abs(objective - before) < CONVERGED:
            break
    return iteration + 1, objective


def compare_steps(rng, speaking):
    steps, results = (constant_gain, relaxed_gain, fixed_point), []
    for _ in range(MEETINGS):
        people_m, speakers = seated(rng), rng.choice(IN_VIEW, speaking, replace=False)
        data = observations(sights(rng, people_m, POINTS, STRAYS)[0], heard(rng, people_m, speakers, CELLS))
        mixture = mixture_from(rng.normal(people_m, GUESS_M), np.arange(PEOPLE) < IN_VIEW, data, GUESS_M)
        for step in steps:
            iterations, objective = converge(mixture, data, step)
            error_m = np.linalg.norm(positions_of(mixture.bearing) - people_m, axis=1)[:IN_VIEW].mean()
            assigned = set(mixture.itd_posterior.argmax(axis=1)) - {PEOPLE}  # the paper's rule: one ITD is enough
            results.append((iterations, objective, error_m, assigned >= set(speakers), bool(assigned - set(speakers))))
    iterations, objective, error_m, found, invented = np.reshape(results, (MEETINGS, len(steps), -1)).T
    for k, step in enumerate(steps):
        shares = iterations[k] < MAX_ITERATIONS, objective[k] > objective.max(axis=0) - 0.1, found[k], invented[k]
        print(
            f"{speaking:<10}{step.__name__.replace('_', ' '):<15}{np.median(iterations[k]):11.0f}"
            f"{100 * np.median(error_m[k]):11.2f}" + "".join(f"{share.mean():11.0%}" for share in shares)
        )


def count_by_bic(rng, speaking, cells):
    """From sound alone, while everyone speaks in turn for about a second."""
    counts = Counter()
    for _ in range(MEETINGS):
        people_m, order = seated(rng), rng.permutation(PEOPLE)
        turns = [np.roll(order, -turn)[:speaking] for turn in range(PEOPLE) for _ in range(TURN_WINDOWS)]
        counts[len(talkers_by_bic(heard(rng, people_m, speakers, cells) for speakers in turns))] += 1
    spread = ", ".join(f"{count} talkers in {times / MEETINGS:.0%}" for count, times in sorted(counts.items()))
    print(f"BIC, {speaking} speaking at a time, {cells} ITDs a window: {spread}")


def main():
    rng = np.random.default_rng(0)
    columns = "iterations", "error, cm", "converged", "best fit", "found", "invented"
    print(f"{'speaking':<10}{'M step':<15}" + "".join(f"{column:>11}" for column in columns))
    for speaking in (1, 2):
        compare_steps(rng, speaking)
    print()
    for speaking in (1, 2):
        for cells in (CELLS, 150):
            count_by_bic(rng, speaking, cells)


if __name__ == "__main__":
    main()

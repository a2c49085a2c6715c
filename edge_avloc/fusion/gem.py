"""Audio-visual clustering by generalised EM.

Khalidov, Forbes, Hansard, Arnaud and Horaud, "Detection and localization of 3D audio-visual objects using
unsupervised clustering", 2008. Points and ITDs follow two Gaussian mixtures, each with an outlier class, whose means
are tied through the speakers' positions. Where this departs from the paper:

- A position is a bearing (see `geometry`), so that speakers may be anywhere round the head.
- The tracker's prediction is a prior on it, since sound alone fixes only one of its three coordinates.
- The points' spread is shared in metres and projected for each speaker, on top of the matching noise.
- An auditory observation has an ITD for every pair, each known modulo a period, and counts by its reliability.
  Its outlier density is given, since echoes are uniform in direction and not in delay.
- Mixing shares and ITD spreads have pseudo-counts, and start afresh each window.
"""

import math
from typing import NamedTuple

import numpy as np

from edge_avloc.observations.heard import Itds
from edge_avloc.rig.acoustics import fill_itds
from edge_avloc.rig.geometry import bearing_per_metre, fill_axes, wrap
from edge_avloc.runtime.jit import kernel

ITERATIONS = 3  # enough from a prediction
SPREAD_M = (0.008, 0.10)  # from the error of a well-matched point to the size of a head
VIEW_VOLUME = 3.0  # of bearing space, over which stray points are uniform
ITD_SCALE = (0.6, 2.5)  # a speaker's ITD variance, over what the correlogram expects
SCALE_COUNT, SHARE_COUNT = 8.0, 0.3  # pseudo-counts
NO_CHANCE = 40.0  # a misfit beyond which the density is not worth its exponential
MOST_FREEDOM = 3  # further microphones share the others' errors, such as a casing's, and so add no certainty
TURN = 2 * math.pi


class Observations(NamedTuple):
    """All in axes centred on the head. Sizes: M points, K cells, P pairs."""

    points: np.ndarray  # (M, 3) bearings
    point_noise: np.ndarray  # (3,) variance of matching
    itds: Itds
    echo_density: np.ndarray  # (K,) on the scale of exp(-misfit / 2)
    microphones: np.ndarray  # any that no pair names come last
    pairs: np.ndarray
    on_head: bool


class Mixture(NamedTuple):
    """Parameters, statistics and scratch space for N speakers, allocated once. Index -1 is the outlier class."""

    prior: np.ndarray  # (N, 3) bearings; set by the caller, with the next three
    prior_variance: np.ndarray  # (N, 3)
    visible: np.ndarray  # (N,) whether the speaker may own points
    itd_offset: np.ndarray  # (N, P) added to G(s): no real array is quite as it was measured

    bearing: np.ndarray  # (N, 3) the estimates
    spread_m2: np.ndarray  # (3,) the paper's Σ
    itd_scale: np.ndarray  # (N,) its σ²
    point_share: np.ndarray  # (N + 1,) its π
    itd_share: np.ndarray  # (N + 1,) its π'

    point_posterior: np.ndarray  # (M, N + 1) its α
    itd_posterior: np.ndarray  # (K, N + 1) its α'
    itd_density: np.ndarray  # (K,) of each cell under the whole mixture
    point_variance: np.ndarray  # (N, 3) Σ projected, plus noise
    point_count: np.ndarray  # (N + 1,)
    point_sum: np.ndarray  # (N, 3) of residuals
    point_squares: np.ndarray  # (N, 3)
    itd_count: np.ndarray  # (N + 1,)
    itd_precision: np.ndarray  # (N,) before `itd_scale`
    itd_sum: np.ndarray  # (N, P) of residuals, weighted by precision
    itd_misfit: np.ndarray  # (N,)
    itd_mean: np.ndarray  # (N, P) G(s)
    itd_gradient: np.ndarray  # (N, P, 3) per metre
    axes: np.ndarray  # (N, 3, 3) of each bearing
    scratch: np.ndarray  # (8, 3)
    cell_scratch: np.ndarray  # (P + 1, K)
    trial: np.ndarray  # (P,)

    @classmethod
    def allocate(cls, speakers: int, points: int, cells: int, pairs: int) -> "Mixture":
        classes = speakers + 1
        return cls(
            prior=np.zeros((speakers, 3)),
            prior_variance=np.zeros((speakers, 3)),
            visible=np.zeros(speakers),
            itd_offset=np.zeros((speakers, pairs)),
            bearing=np.zeros((speakers, 3)),
            spread_m2=np.zeros(3),
            itd_scale=np.zeros(speakers),
            point_share=np.zeros(classes),
            itd_share=np.zeros(classes),
            point_posterior=np.zeros((points, classes)),
            itd_posterior=np.zeros((cells, classes), order="F"),
            itd_density=np.zeros(cells),
            point_variance=np.zeros((speakers, 3)),
            point_count=np.zeros(classes),
            point_sum=np.zeros((speakers, 3)),
            point_squares=np.zeros((speakers, 3)),
            itd_count=np.zeros(classes),
            itd_precision=np.zeros(speakers),
            itd_sum=np.zeros((speakers, pairs)),
            itd_misfit=np.zeros(speakers),
            itd_mean=np.zeros((speakers, pairs)),
            itd_gradient=np.zeros((speakers, pairs, 3)),
            axes=np.zeros((speakers, 3, 3)),
            scratch=np.zeros((8, 3)),
            cell_scratch=np.zeros((pairs + 1, cells)),
            trial=np.zeros(pairs),
        )


@kernel
def fit(mixture: Mixture, data: Observations, speakers: int, iterations: int, relaxed: bool) -> float:
    """Fits the first `speakers` slots, starting from their priors. Returns the log posterior."""
    start(mixture, speakers)
    for q in range(iterations):
        expect(mixture, data, speakers)
        maximise(mixture, data, speakers, 0.5 + 0.5 / (q + 1) if relaxed else 1.0)
    return expect(mixture, data, speakers)


@kernel
def start(mixture: Mixture, speakers: int) -> None:
    for n in range(speakers):
        for axis in range(3):
            mixture.bearing[n, axis] = mixture.prior[n, axis]
    mixture.spread_m2[:] = SPREAD_M[1] ** 2
    mixture.itd_scale[:] = 1.0
    mixture.point_share[:] = mixture.itd_share[:] = 0.5 / max(speakers, 1)
    mixture.point_share[-1] = mixture.itd_share[-1] = 0.5 if speakers else 1.0


@kernel
def expect(mixture: Mixture, data: Observations, speakers: int) -> float:
    """The E step, equations (8) and (9), and the sums that the M step needs. Returns the log posterior."""
    m = mixture
    log_prior = SHARE_COUNT * math.log(m.point_share[-1] * m.itd_share[-1])
    for n in range(speakers):
        _predict_itds(m, data, n, m.bearing[n], m.itd_mean[n])
        for axis in range(3):
            m.point_variance[n, axis] = _projection(m, n, axis) * m.spread_m2[axis] + data.point_noise[axis]
            log_prior -= 0.5 * (m.bearing[n, axis] - m.prior[n, axis]) ** 2 / m.prior_variance[n, axis]
        log_prior += SHARE_COUNT * math.log(m.point_share[n] * m.itd_share[n])
        log_prior -= 0.5 * SCALE_COUNT * (math.log(m.itd_scale[n]) + 1 / m.itd_scale[n])
    return log_prior + _assign_points(m, data.points, speakers) + _assign_itds(m, data, speakers)


@kernel
def _assign_points(mixture: Mixture, points: np.ndarray, speakers: int) -> float:
    posterior, bearing, variance = mixture.point_posterior, mixture.bearing, mixture.point_variance
    count, sums, squares = mixture.point_count, mixture.point_sum, mixture.point_squares
    count[:] = sums[:] = squares[:] = 0.0
    posterior[: len(points), -1] = mixture.point_share[-1] / VIEW_VOLUME
    for n in range(speakers):
        azimuth, elevation, nearness = bearing[n, 0], bearing[n, 1], bearing[n, 2]
        first, second, third = 1 / variance[n, 0], 1 / variance[n, 1], 1 / variance[n, 2]
        peak = mixture.visible[n] * mixture.point_share[n] * math.sqrt(first * second * third / TURN**3)
        for i in range(len(points)):
            misfit = first * wrap(points[i, 0] - azimuth, TURN) ** 2
            misfit += second * (points[i, 1] - elevation) ** 2 + third * (points[i, 2] - nearness) ** 2
            posterior[i, n] = peak * _gaussian(misfit)
    log_likelihood, product = 0.0, 1.0
    for i in range(len(points)):
        total = 0.0
        for n in range(-1, speakers):
            total += posterior[i, n]
        for n in range(-1, speakers):
            posterior[i, n] /= total
        product *= total
        if i % 16 == 15:  # one logarithm for as many points as cannot overflow
            log_likelihood += math.log(product)
            product = 1.0
        count[-1] += posterior[i, -1]
        for n in range(speakers):
            share = posterior[i, n]
            if share > 0:
                count[n] += share
                for axis in range(3):
                    residual = points[i, axis] - bearing[n, axis]
                    residual = wrap(residual, TURN) if axis == 0 else residual
                    sums[n, axis] += share * residual
                    squares[n, axis] += share * residual**2
    return log_likelihood + math.log(product)


@kernel
def _assign_itds(mixture: Mixture, data: Observations, speakers: int) -> float:
    """Every inner loop runs along the cells, so that it vectorises."""
    m, posterior, density = mixture, mixture.itd_posterior, mixture.itd_density
    seconds, weights = mixture.cell_scratch[:-1], mixture.cell_scratch[-1]
    period_s, variance_s2, reliability = data.itds.period_s, data.itds.variance_s2, data.itds.reliability
    (cells, pairs), freedom = data.itds.seconds.shape, _freedom(data.pairs)
    for k in range(cells):
        density[k] = posterior[k, -1] = m.itd_share[-1] * data.echo_density[k]
        for p in range(pairs):
            seconds[p, k] = data.itds.seconds[k, p]
    for n in range(speakers):
        weights[:cells] = 0.0
        for p in range(pairs):
            mean_s = m.itd_mean[n, p]
            for k in range(cells):
                weights[k] += wrap(seconds[p, k] - mean_s, period_s[k]) ** 2
        peak, share = m.itd_share[n] * m.itd_scale[n] ** (-0.5 * freedom), freedom / pairs / m.itd_scale[n]
        for k in range(cells):
            posterior[k, n] = joint = peak * _gaussian(weights[k] * share / variance_s2[k])
            density[k] += joint
    m.itd_count[:] = 0.0
    for n in range(-1, speakers):
        count = precision = misfit = 0.0
        for k in range(cells):
            posterior[k, n] /= density[k]
            weights[k] = reliability[k] * posterior[k, n] * freedom / (pairs * variance_s2[k])
            count, precision = count + reliability[k] * posterior[k, n], precision + weights[k]
        m.itd_count[n] = count
        if n >= 0:
            for p in range(pairs):
                mean_s, total = m.itd_mean[n, p], 0.0
                for k in range(cells):
                    residual = wrap(seconds[p, k] - mean_s, period_s[k])
                    total, misfit = total + weights[k] * residual, misfit + weights[k] * residual**2
                m.itd_sum[n, p] = total
            m.itd_precision[n], m.itd_misfit[n] = precision, misfit
    log_likelihood = 0.0
    for k in range(cells):
        log_likelihood += reliability[k] * math.log(density[k])
    return log_likelihood


@kernel
def _gaussian(misfit: float) -> float:
    """exp(-misfit / 2) to ten digits. Unlike the library's, it vectorises: a short series, squared eight times."""
    x = -min(misfit, NO_CHANCE) / 512
    value = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720 + x / 5040))))))
    return value**256 if misfit < NO_CHANCE else 0.0


@kernel
def _freedom(pairs: np.ndarray) -> int:
    """M microphones give only M - 1 independent ITDs. The last pair names the last of them."""
    return min(pairs[-1, 1], MOST_FREEDOM)


@kernel
def maximise(mixture: Mixture, data: Observations, speakers: int, gain: float) -> None:
    """The M step: each position takes one Gauss-Newton step, then the variances follow by the same `gain`."""
    m = mixture
    for n in range(speakers):
        _move(m, data, n, gain)
        scale = (m.itd_misfit[n] + SCALE_COUNT) / (_freedom(data.pairs) * m.itd_count[n] + SCALE_COUNT)
        m.itd_scale[n] += gain * (min(max(scale, ITD_SCALE[0]), ITD_SCALE[1]) - m.itd_scale[n])
    for axis in range(3):
        total_m2 = count = 1e-12
        for n in range(speakers):
            own = 1 - data.point_noise[axis] / m.point_variance[n, axis]  # the part of a residual that is not noise
            total_m2 += own**2 * m.point_squares[n, axis] / _projection(m, n, axis)
            total_m2 += (1 - own) * m.spread_m2[axis] * m.point_count[n]
            count += m.point_count[n]
        m.spread_m2[axis] += gain * (min(max(total_m2 / count, SPREAD_M[0] ** 2), SPREAD_M[1] ** 2) - m.spread_m2[axis])
    for shares, counts in ((m.point_share, m.point_count), (m.itd_share, m.itd_count)):  # equation (13)
        total = counts.sum() + SHARE_COUNT * (speakers + 1)
        for n in range(-1, speakers):
            shares[n] = (counts[n] + SHARE_COUNT) / total


@kernel
def linearise(mixture: Mixture, n: int, gradient: np.ndarray, hessian: np.ndarray) -> None:
    """Equation (14), with the prior, and the Gauss-Newton matrix."""
    m, slope = mixture, mixture.scratch[7]
    hessian[:] = 0.0
    for a in range(3):
        gradient[a] = m.point_sum[n, a] / m.point_variance[n, a]
        gradient[a] += (m.prior[n, a] - m.bearing[n, a]) / m.prior_variance[n, a]
        hessian[a, a] = m.point_count[n] / m.point_variance[n, a] + 1 / m.prior_variance[n, a]
    for p in range(m.itd_sum.shape[1]):
        for a in range(3):
            slope[a] = 0.0
            for axis in range(3):
                slope[a] += m.itd_gradient[n, p, axis] * m.axes[n, a, axis] / bearing_per_metre(m.bearing[n], a)
        for a in range(3):
            gradient[a] += slope[a] * m.itd_sum[n, p] / m.itd_scale[n]
            for b in range(3):
                hessian[a, b] += slope[a] * slope[b] * m.itd_precision[n] / m.itd_scale[n]


@kernel
def _move(mixture: Mixture, data: Observations, n: int, gain: float) -> None:
    """Halves the step until it gains: G is far from linear along a pair's axis."""
    m = mixture
    step, trial, hessian = m.scratch[1], m.scratch[2], m.scratch[3:6]
    linearise(m, n, step, hessian)
    _solve(hessian, step)
    for _ in range(5):
        for a in range(3):
            trial[a] = m.bearing[n, a] + gain * step[a]
        gain /= 2
        if trial[2] < 1e-3 or abs(trial[1]) > 1.5:
            continue
        _predict_itds(m, data, n, trial, m.trial)
        misfit_change = 0.0
        for p in range(len(m.trial)):
            misfit_change += _squares_change(m.trial[p] - m.itd_mean[n, p], m.itd_sum[n, p], m.itd_precision[n])
        loss = misfit_change / m.itd_scale[n]
        for a in range(3):
            shift = trial[a] - m.bearing[n, a]
            loss += _squares_change(shift, m.point_sum[n, a], m.point_count[n]) / m.point_variance[n, a]
            loss += _squares_change(shift, m.prior[n, a] - m.bearing[n, a], 1.0) / m.prior_variance[n, a]
        if loss <= 0:
            m.itd_misfit[n] += misfit_change
            for a in range(3):
                m.point_squares[n, a] += _squares_change(
                    trial[a] - m.bearing[n, a], m.point_sum[n, a], m.point_count[n]
                )
                m.bearing[n, a] = trial[a]
            return


@kernel
def _squares_change(shift: float, residual_sum: float, count: float) -> float:
    """How a sum of squared residuals changes when their mean is shifted."""
    return shift * (count * shift - 2 * residual_sum)


@kernel
def _projection(mixture: Mixture, n: int, axis: int) -> float:
    """From square metres to a bearing's variance. Taken at the prior, so that it holds still during a fit."""
    return bearing_per_metre(mixture.prior[n], axis) ** 2


@kernel
def _predict_itds(mixture: Mixture, data: Observations, n: int, bearing: np.ndarray, itds: np.ndarray) -> None:
    point = mixture.scratch[0]
    fill_axes(bearing, mixture.axes[n])
    for axis in range(3):
        point[axis] = mixture.axes[n, 2, axis] / bearing[2]
    fill_itds(point, data.microphones, data.pairs, data.on_head, itds, mixture.itd_gradient[n])
    for p in range(len(itds)):
        itds[p] += mixture.itd_offset[n, p]


@kernel
def _solve(matrix: np.ndarray, vector: np.ndarray) -> None:
    """Gauss-Jordan in place, for a positive definite 3x3: `np.linalg.solve` would allocate."""
    for i in range(3):
        for j in range(3):
            if j != i:
                factor = matrix[j, i] / matrix[i, i]
                vector[j] -= factor * vector[i]
                for k in range(3):
                    matrix[j, k] -= factor * matrix[i, k]
    for i in range(3):
        vector[i] /= matrix[i, i]

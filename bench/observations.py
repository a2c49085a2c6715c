"""Simulated points and ITDs with known owners, for running the clustering without a camera or microphones."""

import numpy as np

from edge_avloc.fusion import gem
from edge_avloc.fusion.directions import Directions
from edge_avloc.observations.heard import Itds
from edge_avloc.rig.acoustics import SOUND_MPS, MicrophoneArray
from edge_avloc.rig.geometry import to_bearings

EARS = MicrophoneArray(np.array([[0.0, 0.0875, 0.0], [0.0, -0.0875, 0.0]]), on_head=True)
OUTLIER = -1
HEAD_SPREAD_M = 0.05
POINT_NOISE = np.array([5e-4, 5e-4, 3e-3]) ** 2  # a fraction of a pixel, for lenses 9 cm apart
VIEW = np.array([[-0.75, -0.6, 0.1], [0.75, 0.6, 1.5]])  # the corners of the bearings that stray points have
BAND_HZ, PHASE_NOISE = (300, 4000), 0.35


def seat(azimuth_deg, range_m, height_m=0.0):
    return np.array([range_m * np.cos(np.radians(azimuth_deg)), range_m * np.sin(np.radians(azimuth_deg)), height_m])


def bearings_of(points_m):
    points_m = np.array(points_m, float).reshape(-1, 3)
    bearings = np.empty_like(points_m)
    to_bearings(points_m, bearings)
    return bearings


def positions_of(bearings):
    azimuth, elevation, inverse_range = bearings.T
    outward = [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)]
    return (outward / inverse_range).T


def sights(rng, people_m, counts, strays):
    """`counts[n]` points on person n's head and `strays` on nobody, as bearings, and their owners."""
    owners = np.repeat(np.arange(len(counts)), np.array(counts, int))
    heads = bearings_of(people_m[owners] + rng.normal(0, HEAD_SPREAD_M, (len(owners), 3)))
    heads += rng.normal(0, np.sqrt(POINT_NOISE), heads.shape)
    return np.vstack([heads, rng.uniform(*VIEW, (strays, 3))]), np.append(owners, np.full(strays, OUTLIER))


def sounds(rng, people_m, counts, echoes, array=EARS):
    """`counts[n]` cells of person n's voice and `echoes` from anywhere, and their owners."""
    owners = np.repeat(np.arange(len(counts)), np.array(counts, int))
    walls_m = rng.normal(size=(echoes, 3))
    sources_m = np.vstack([people_m[owners], 3 * walls_m / np.linalg.norm(walls_m, axis=1, keepdims=True)])
    itds = Itds.zeros(len(sources_m), len(array.pairs))
    itds.period_s[:] = 1 / rng.uniform(*BAND_HZ, len(sources_m))
    itds.variance_s2[:] = (PHASE_NOISE * itds.period_s / (2 * np.pi)) ** 2 + (0.025 * array.aperture_m / SOUND_MPS) ** 2
    itds.reliability[:] = rng.uniform(0.5, 1, len(sources_m))
    delays_s = rng.normal(array.itds_s(sources_m), np.sqrt(itds.variance_s2)[:, None])
    period_s = itds.period_s[:, None]
    itds.seconds[:] = delays_s - period_s * np.rint(delays_s / period_s)
    return itds, np.append(owners, np.full(echoes, OUTLIER))


def observations(points, itds, directions=None):
    directions = directions or Directions(EARS)
    array = directions.array
    echo = directions.echo_density(itds)
    return gem.Observations(points, POINT_NOISE, itds, echo, array.mounted_m, array.pairs, array.on_head)


def mixture_from(guesses_m, visible, data, doubt_m=0.3):
    """A mixture whose priors are `guesses_m`, give or take `doubt_m`."""
    prior = bearings_of(guesses_m)
    mixture = gem.Mixture.allocate(len(prior), len(data.points), len(data.itds.seconds), len(data.pairs))
    mixture.prior[:], mixture.visible[:] = prior, visible
    mixture.prior_variance[:] = (doubt_m * prior[:, 2:] ** [1, 1, 2]) ** 2
    return mixture


def talkers_by_bic(windows, array=EARS):
    """Where the talkers are, from each window's ITDs alone: BIC adds one at a time, and GEM fits them all."""
    directions, talkers_m = Directions(array), np.empty((0, 3))
    for itds in windows:
        data = observations(np.empty((0, 3)), itds, directions)
        mixture = mixture_from(talkers_m, False, data, doubt_m=0.03)
        gem.fit(mixture, data, len(talkers_m), gem.ITERATIONS, False)
        talkers_m = positions_of(mixture.bearing)
        newcomer = directions.new_talker(itds, mixture.itd_density, 0.0, mixture.itd_mean)
        if newcomer is not None:
            talkers_m = np.vstack([talkers_m, newcomer.position_m])
    return talkers_m

"""Runs every kernel once on made-up data, so that compiling or loading it never delays a window."""

import functools

import numpy as np

from edge_avloc.fusion import kalman
from edge_avloc.fusion.clustering import Clustering
from edge_avloc.fusion.directions import Directions
from edge_avloc.fusion.track import Track
from edge_avloc.hearing.correlogram import Correlogram
from edge_avloc.hearing.resampler import RATE_HZ, SAMPLES
from edge_avloc.rig.acoustics import MicrophoneArray
from edge_avloc.rig.geometry import Pose
from edge_avloc.vision.matching import match


@functools.cache
def load_kernels() -> None:
    array, ahead = MicrophoneArray(np.eye(2, 3) / 10, False), np.ones(3)
    itds = Correlogram(array, RATE_HZ)(np.zeros((2, SAMPLES)))
    directions, clustering, track = Directions(array), Clustering(array), Track(ahead, 0.0)
    clustering.observe(ahead[None], ahead, itds, directions.echo_density(itds), Pose.facing(0.0))
    clustering.fit([track])
    directions.new_talker(itds, clustering.itd_density, 0.0, clustering.itd_means_s)
    clustering.evidence()
    clustering.mixture.point_count[0] = clustering.mixture.itd_count[0] = 10
    kalman.update(*track.predicted(0.1), *clustering.streams(0, True, 0.0)[:2], 0.5, np.empty((2, 6)))
    picture = np.zeros((16, 16), np.uint8)
    match(picture, picture, np.zeros((1, 2), np.intp), (-1, 1))
    np.median(ahead)  # which imports more of numpy

"""Runs the kernels once on made-up data, so that compiling or loading one never delays a window."""

import functools
import itertools
from dataclasses import replace

import numpy as np

from edge_avloc.fusion import kalman, report, unseen
from edge_avloc.fusion.speaking import SpeakingModel
from edge_avloc.fusion.talkers import Moment, Talkers
from edge_avloc.fusion.track import Track
from edge_avloc.hearing.ears import Ears
from edge_avloc.hearing.resampler import RATE_HZ, SAMPLES
from edge_avloc.monitors import steered_response
from edge_avloc.observations.heard import Heard, Itds
from edge_avloc.rig.calibration import Calibration
from edge_avloc.rig.geometry import Pose
from edge_avloc.rig.settings import Microphones
from edge_avloc.runtime import models
from edge_avloc.runtime.precompile import precompiled
from edge_avloc.vision.face import Face
from edge_avloc.vision.optics import Optics
from edge_avloc.vision.ranging import FaceSize
from edge_avloc.vision.view import View
from edge_avloc.windows.window import Frame, Sound

AHEAD = np.ones(3)


@functools.cache
@precompiled
def load_kernels(sees: bool = True, hears: bool = True, cancels: bool = True) -> None:
    """Those that a rig needs if it `sees`, `hears`, or `cancels` the echo of a playback channel."""
    _fuse(_listen(cancels) if hears else None)
    if sees and hears:
        steered_response.load_kernels()
    if sees:
        _follow_a_face()
    np.median(AHEAD)  # which imports more of numpy


def _follow_a_face() -> None:
    """In a picture of noise, which has corners everywhere."""
    size, position = (64, 48), np.array([1.0, 0.0, 0.0])
    picture = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    view = View(Optics(Calibration.from_fov(20).fitted_to(size)), Frame(0.0, size, (picture,), cameras=1), [picture])
    Face(0, view, position, [FaceSize()]).follow(view, position)


def _listen(cancels: bool) -> Heard | None:
    """Faint noise, and then a burst."""
    ears = Ears(Microphones([(0, 0.1, 0), (0, -0.1, 0)]), models.SPEECH.path if models.SPEECH.is_present() else None)
    noise = np.random.default_rng(0).standard_normal((SAMPLES, 3), np.float32)
    for level in (0.01, 0.5):
        sound = Sound(level * noise[:, :2], RATE_HZ, level * noise[:, 2] if cancels else None)
        heard = ears.listen(sound, [], ears.wiring, False)
    return heard and replace(heard, itds=Itds.zeros(8, 1))


def _fuse(heard: Heard | None) -> None:
    talkers, tracks = Talkers(SpeakingModel("silero"), itertools.count(1)), [Track(AHEAD, 0.0), Track(-AHEAD, 0.0)]
    talkers.attribute(tracks, AHEAD[None], AHEAD, heard, Moment(0.0, 0.0, Pose.facing(0.0), 0.0, 0.0, False))
    mixture = talkers.clustering.mixture
    mixture.point_count[0] = mixture.itd_count[0] = 10
    audio, video, *_ = talkers.clustering.streams(0, True, 0.0)
    kalman.update(*tracks[0].predicted(0.1), audio, video, 0.5, np.empty((2, 6)))
    talkers.clustering.itd_offset_s(0)
    unseen.follow(tracks[0], audio, np.zeros(3), False)
    tracks[0].id = 1
    report.describe(tracks[0], 0.0, Pose.facing(0.0), None)

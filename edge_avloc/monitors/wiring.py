"""Notices swapped or turned microphones: voices keep missing the faces, and another layout would explain them.

A silent face and a hidden talker can mimic that. So it takes lips that move with the voice and rest without it, or
else the same miss at three places. Once the rig's own layout has proved right, nothing more is computed.
"""

import math
from typing import NamedTuple

import numpy as np

from edge_avloc.messages import WINDOW_S
from edge_avloc.monitors.steered_response import MAX_EXHAUSTIVE, SteeredResponse, placed, rewirings
from edge_avloc.observations.heard import Heard, Itds
from edge_avloc.observations.seen import Seen
from edge_avloc.rig.acoustics import MicrophoneArray

REPLUG_S = 1.0  # after so long without sound, the microphones may have been wired anew
MOVING_LIPS = 0.25
TURNS_DEG = np.arange(5, 360, 5)
KEPT = 0.99  # of the evidence, each time that more comes
PLACES = 36
MIN_WINDOWS = 4.5  # of speech, at one place
POOR_FIT, MIN_FIT, GOOD_FIT = 0.4, 0.55, 0.72
CLEAR_GAIN, PLAIN_GAIN = 0.35, 0.6  # in fit
LEAD = 4.0  # in fit, summed over windows

REMEDY = "Run `edge-avloc calibrate microphones`, or correct `{}` in the rig."
MESSAGES = {
    "swapped_microphones": "The microphone channels are swapped or out of order: voices do not come from the faces "
    "that speak. " + REMEDY.format("channels"),
    "turned_microphones": "The microphones are turned, or not where the rig says: voices do not come from the faces "
    "that speak. " + REMEDY.format("positions_m"),
}


class Faces(NamedTuple):
    positions_m: np.ndarray  # in the head frame
    talking: np.ndarray


class LipReader:
    """A face talks if its lips move in two windows running. One alone is often a jerk of the head."""

    def __init__(self) -> None:
        self._moving: set[int] = set()

    def __call__(self, seen: Seen | None) -> Faces | None:
        faces, before = [face for face in seen.faces if face.is_sure] if seen else [], self._moving
        self._moving = {face.key for face in faces if (face.lips or 0.0) > MOVING_LIPS}
        if not faces:
            return None
        talking = [face.key in self._moving & before for face in faces]
        return Faces(np.array([face.position_m for face in faces]), np.array(talking, bool))


class WiringMonitor:
    def __init__(self, array: MicrophoneArray) -> None:
        self._tally: LayoutTally | None = None
        self._read_lips, self._deaf_windows = LipReader(), 0
        response, silence = SteeredResponse(array), Itds.zeros(16, len(array.pairs))
        if (curves := response.curves(silence)) is not None:  # loads the kernels
            response.fits(curves, np.ones((1, 3)), array.positions_m[None])

    @property
    def faults(self) -> dict[str, str]:
        code = self._tally.fault if self._tally else None
        return {code: MESSAGES[code]} if code else {}

    @property
    def is_proved(self) -> bool:
        return bool(self._tally and self._tally.is_proved)

    def update(self, heard: Heard | None, seen: Seen | None, robot_audible: bool) -> None:
        self._deaf_windows = 0 if heard else self._deaf_windows + 1
        if self._deaf_windows * WINDOW_S > REPLUG_S:
            self._tally = None
        if not heard or not heard.array:
            return
        if not self._tally or self._tally.array is not heard.array:
            self._tally = LayoutTally(heard.array)
        if not self._tally.is_proved and not robot_audible and (faces := self._read_lips(seen)):
            self._tally.add(heard.itds, heard.speech.is_open, faces)


class LayoutTally:
    """Kept by *place*, a sector of azimuth. The layouts are the rig's own, then its rewirings, then its turns."""

    def __init__(self, array: MicrophoneArray) -> None:
        self.array, self._response = array, SteeredResponse(array)
        rewired_m = array.positions_m[rewirings(len(array.positions_m))]
        self._layouts_m = np.concatenate([rewired_m, placed(array.positions_m, TURNS_DEG)])
        self._wirings = len(rewired_m)
        self._fits = np.zeros((PLACES, len(self._layouts_m)))  # the recent mean, at moving lips
        self._windows = np.zeros(PLACES)  # how many went into it
        self._hits = np.zeros((PLACES, self._wirings))  # how often a wiring put a voice on a still face
        self._lips = [(0.0, 0.0)] * 2  # windows with still lips and with moving ones, in silence and in speech
        self._better: int | None = None  # the layout that explains what the rig's does not
        self._is_scrambled = self.is_proved = False

    @property
    def fault(self) -> str | None:
        if not self._better:
            return "swapped_microphones" if self._is_scrambled else None
        return "swapped_microphones" if self._better < self._wirings else "turned_microphones"

    def add(self, itds: Itds, is_speech: bool, faces: Faces) -> None:
        talkers_m, (still, moved) = faces.positions_m[faces.talking], self._lips[is_speech]
        self._lips[is_speech] = KEPT * still + (not len(talkers_m)), KEPT * moved + bool(len(talkers_m))
        if not is_speech or (curves := self._response.curves(itds)) is None:
            return
        if len(talkers_m) == 1:
            place = _place(talkers_m[0])
            self._windows[place] = windows = KEPT * self._windows[place] + 1
            fits = self._response.fits(curves, talkers_m, self._layouts_m)[0]
            self._fits[place] += (fits - self._fits[place]) / windows
            if windows > MIN_WINDOWS and self._lips_follow_speech():
                self._weigh_lips()
        else:
            self._weigh_hits(curves, faces.positions_m)

    def _weigh_lips(self) -> None:
        places = np.flatnonzero(self._windows > MIN_WINDOWS)
        fits, windows = self._fits[places], self._windows[places]
        gains = fits - fits[:, :1]  # over the rig's own layout
        leads = windows @ gains
        if self._better and leads[self._better] < 0:
            self._better = None
        if len(self.array.positions_m) > MAX_EXHAUSTIVE:  # so the true order need not be among the layouts
            self._is_scrambled = bool(np.ptp(places) > 1 and fits[:, 0].max() < POOR_FIT)
        favoured = (fits > MIN_FIT) & (gains > CLEAR_GAIN) & (leads > LEAD)
        if not favoured.any():
            fits_well = windows @ fits[:, 0] > MIN_FIT * windows.sum()
            self.is_proved = fits_well and not self._better and leads[1 : self._wirings].max() < -3 * LEAD
            return
        # A radio that drowns a talker fits some layout at one place, but not at two, and leaves a trace of the talker.
        plain = (gains > PLAIN_GAIN) & (windows[:, None] * gains > 1.5 * LEAD)
        better = [
            h
            for h in np.flatnonzero(favoured.any(axis=0))
            if np.ptp(places[favoured[:, h]]) > 1 or (h < self._wirings and plain[:, h].any())
        ]
        self._better = int(better[0]) if better else self._better

    def _weigh_hits(self, curves: np.ndarray, faces_m: np.ndarray) -> None:
        """For masked talkers: which wirings put this voice on some face."""
        fits = self._response.fits(curves, faces_m, self._layouts_m[: self._wirings])
        hits = np.flatnonzero(fits.max(axis=0) > GOOD_FIT).tolist()
        if not 0 < len(hits) < self._wirings:
            return
        self._hits *= KEPT
        for wiring in hits:
            self._hits[_place(faces_m[fits[:, wiring].argmax()]), wiring] += 1
        totals = self._hits.sum(axis=0)
        best = int(totals.argmax())
        if totals[best] > 5 * totals[0] and np.count_nonzero(self._hits[:, best] > MIN_WINDOWS) > 2:
            self._better = best
        elif not best and totals[0] > 4 * MIN_WINDOWS and not self._windows.max() > MIN_WINDOWS:
            self._better = None

    def _lips_follow_speech(self) -> bool:
        """Someone who chews or turns their head seems to talk just as much in silence."""
        in_silence, in_speech = ((moved + 1) / (still + moved + 8) for still, moved in self._lips)
        return in_speech > 2 * in_silence + 0.08


def _place(point_m: np.ndarray) -> int:
    return int((math.atan2(point_m[1], point_m[0]) / math.tau + 0.5) * PLACES) % PLACES

"""How likely each cell is to hold a voice that came straight from the mouth.

Only such a cell points at a person: an echo points anywhere, and a fan at the fan. A small network judges it from the
cues below. None of them knows where the microphones are, so they hold for any array, even one that is wired wrongly.
"""

import math

import numpy as np

from edge_avloc.hearing.spectrogram import Cells
from edge_avloc.learned import Network
from edge_avloc.observations.heard import FRAMES
from edge_avloc.runtime.jit import kernel

CUES = (
    "over the floor",
    "over the last frame",
    "over three frames ago",
    "over the echo",  # of what this band has just held: the direct sound comes first
    "over the echo beside it",  # a motor's tones glide into a band from the next
    "over the band's peak",
    "over the bands beside it",
    "the band's recent rise over the floor",
    "over the floor, around it",
    "over the echo, around it",
    "over the floor, in the low bands",
    "over the floor, in the high bands",
    "over the echo, in all bands",
    "pitch of the band",
    "wavelengths across the array",
    "coherence",  # the poster's test of rank one, for each pair
    "phases like the last frame's",
    "phases like those beside it",
    "phases like the steady noise's",
    "phases like those heard while nobody talked",
    "phases like the robot's",
    "the robot talks, and is not cancelled",
    "share left over from cancelling",
    "share left over, around it",
)
CUE_COUNT = len(CUES)
STEADY, NOBODY, ROBOT = range(3)  # the sounds whose phases are learnt in each band, since no geometry describes them
LEARNING = np.array([0.02, 0.03, 0.01], np.float32)  # how far one cell moves each
AUDIBLE = 1.6  # over the floor: 7 dB, or about 3 dB over the noise's mean
ECHO_DECAY, PEAK_DECAY = 0.29, 0.03  # a frame: 60 dB in 0.6 s, and in 6 s
RECENT_STEP = 0.04
PAST, AROUND, LOW_BANDS = 3, 4, 16  # frames; bands each way; and the bands up to 1.2 kHz
LEVEL_SPAN = 9.0  # beyond which a difference in level says no more


class Directness:
    def __init__(self, wavelengths: np.ndarray, pairs: int) -> None:
        """`wavelengths`: how many fit across the array, in each band."""
        bands = len(wavelengths)
        self._network = Network("directness")
        self._band_cues = np.array([np.log(np.arange(bands) + 4) / 2, np.minimum(wavelengths, 1.5)], np.float32)
        self._levels = np.zeros((PAST + FRAMES, bands), np.float32)
        self._traces = np.full((3, bands), -40, np.float32)  # the echo, the peak and the recent rise
        self._traces[2] = 0
        self._last_phasors = np.zeros((bands, 2 * pairs), np.float32)
        self.learnt = np.zeros((3, bands, 2 * pairs), np.float32)
        self.cues, self.places = np.empty((0, CUE_COUNT), np.float32), np.empty((0, 2), np.intp)  # of the last window

    def __call__(
        self, cells: Cells, phasors: np.ndarray, coherence: np.ndarray, leftover: np.ndarray, robot_uncancelled: bool
    ) -> np.ndarray:
        """The probability for each of `places`, the frames and bands of the cells that are audible."""
        self.learn(STEADY, cells, phasors)
        if robot_uncancelled:
            self.learn(ROBOT, cells, phasors)
        self.cues, self.places = _level_cues(cells.level, cells.floor, self._levels, self._traces, self._band_cues)
        phases = phasors, self._last_phasors, self.learnt, coherence
        _other_cues(*phases, leftover, robot_uncancelled, self.places, self.cues)
        self._last_phasors = phasors[-1]
        return self._network(self.cues)

    def learn(self, sound: int, cells: Cells, phasors: np.ndarray) -> None:
        _learn(cells.level, cells.floor, phasors, sound != STEADY, LEARNING[sound], self.learnt[sound])

    def rest(self, cells: Cells) -> None:
        """For a window that held nothing but the steady noise."""
        self._levels[-PAST:] = cells.level[-PAST:]
        self._traces[0] = cells.level[-PAST:].max(axis=0)
        self._traces[1] = np.maximum(self._traces[1] - FRAMES * PEAK_DECAY, self._traces[0])


@kernel
def _learn(
    level: np.ndarray, floor: np.ndarray, phasors: np.ndarray, audible: bool, step: float, learnt: np.ndarray
) -> None:
    """From the cells that are `audible`, or from those that are not."""
    for frame in range(FRAMES):
        for band in range(len(learnt)):
            if (level[frame, band] - floor[frame, band] > AUDIBLE) == audible:
                for i in range(learnt.shape[1]):
                    learnt[band, i] += step * (phasors[frame, band, i] - learnt[band, i])


@kernel
def _level_cues(
    level: np.ndarray, floor: np.ndarray, levels: np.ndarray, traces: np.ndarray, band_cues: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    bands, count = level.shape[1], 0
    cues, places = np.empty((FRAMES * bands, CUE_COUNT), np.float32), np.empty((FRAMES * bands, 2), np.intp)
    echo, peak, recent = traces[0], traces[1], traces[2]
    over_floor, over_echo = np.zeros(bands + 1), np.zeros(bands + 1)  # summed up to each band
    for row in range(PAST + FRAMES):
        for band in range(bands):
            levels[row, band] = levels[FRAMES + row, band] if row < PAST else level[row - PAST, band]
    for frame in range(FRAMES):
        now, low = level[frame], min(LOW_BANDS, bands - 1)
        for band in range(bands):
            over_floor[band + 1] = over_floor[band] + min(now[band] - floor[frame, band], LEVEL_SPAN)
            over_echo[band + 1] = over_echo[band] + min(max(now[band] - echo[band], -2.0), 3.0)
        for band in range(bands):
            own = now[band]
            if own - floor[frame, band] <= AUDIBLE:
                continue
            below, above = abs(band - 1), bands - 1 - abs(bands - 2 - band)
            first, end = max(band - AROUND, 0), min(band + AROUND + 1, bands)
            differences = (
                own - floor[frame, band] + 0.0,
                own - levels[frame + PAST - 1, band] + 0.0,
                own - levels[frame, band] + 0.0,
                own - echo[band] + 0.0,
                own - max(echo[below], echo[above]) + 0.0,
                own - peak[band] + 0.0,
                own - (now[below] + now[above]) / 2,
                recent[band] + 0.0,
                (over_floor[end] - over_floor[first]) / (end - first),
                (over_echo[end] - over_echo[first]) / (end - first),
                over_floor[low] / low,
                (over_floor[bands] - over_floor[low]) / (bands - low),
                over_echo[bands] / bands,
            )
            for c in range(len(differences)):
                cues[count, c] = min(max(differences[c], -LEVEL_SPAN), LEVEL_SPAN)
            cues[count, len(differences)], cues[count, len(differences) + 1] = band_cues[0, band], band_cues[1, band]
            places[count, 0], places[count, 1] = frame, band
            count += 1
        for band in range(bands):
            echo[band] = max(echo[band], now[band]) - np.float32(ECHO_DECAY)
            peak[band] = max(peak[band], now[band]) - np.float32(PEAK_DECAY)
            recent[band] += np.float32(RECENT_STEP) * (now[band] - floor[frame, band] - recent[band])
    return cues[:count], places[:count]


@kernel
def _other_cues(
    phasors: np.ndarray,
    last_phasors: np.ndarray,
    learnt: np.ndarray,
    coherence: np.ndarray,
    leftover: np.ndarray,
    robot_uncancelled: bool,
    places: np.ndarray,
    cues: np.ndarray,
) -> None:
    """Fills the last columns of `cues`. A likeness of phases is the mean cosine of their differences."""
    bands, parts = last_phasors.shape
    for cell in range(len(places)):
        frame, band = places[cell, 0], places[cell, 1]
        below, above = abs(band - 1), bands - 1 - abs(bands - 2 - band)
        last = beside = steady = nobody = robot = around = np.float32(0)
        for i in range(parts):
            own = phasors[frame, band, i]
            last += own * (phasors[frame - 1, band, i] if frame else last_phasors[band, i])
            beside += own * (phasors[frame, below, i] + phasors[frame, above, i])
            steady += own * learnt[STEADY, band, i]
            nobody += own * learnt[NOBODY, band, i]
            robot += own * learnt[ROBOT, band, i]
        for other in range(max(band - AROUND, 0), min(band + AROUND + 1, bands)):
            around += leftover[frame, other]
        others = (
            coherence[frame, band] + 0.0,
            2.0 * last / parts,
            1.0 * beside / parts,
            2.0 * steady / parts,
            2.0 * nobody / parts,
            2.0 * robot / parts * robot_uncancelled,
            1.0 * robot_uncancelled,
            math.sqrt(leftover[frame, band] + 0.0),
            math.sqrt(around / (2.0 * AROUND + 1)),
        )
        for c in range(len(others)):
            cues[cell, CUE_COUNT - len(others) + c] = others[c]

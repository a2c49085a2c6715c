"""Guided source separation (Boeddeker and others 2018), worked in blocks as the sound arrives.

Each cell of the spectrogram belongs to one source of a mixture of complex angular central Gaussians (Ito, Araki and
Nakatani 2016). Who speaks when says which sources may own a cell, and where they are starts each one off. The
shares, or *masks*, steer an MVDR beamformer, and are applied gently after it.

Unlike the paper's, this EM never sees a whole turn. It takes one step a block, over the blocks still *pending*; the
oldest is then settled, and only its sums are kept. So a late decision still counts, and every block costs the same.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from edge_avloc.rig.acoustics import MicrophoneArray
from edge_avloc.voices import algebra
from edge_avloc.voices.reverberation import Dereverberation
from edge_avloc.voices.source import Source
from edge_avloc.voices.spectra import FRAMES, HERTZ, Analysis

NOISE, ROBOT = -1, -2  # the sources that are nobody, beside people's ids
PENDING_BLOCKS = 10
UNEXPECTED = 0.02  # the prior of a talker just before or after their turn, against 1 within it
TRUSTED_MICROPHONES = 2.6  # more do not make a cell's owner any surer, since their errors go together
LEAST_SCORE = -30.0  # keeps likelihoods clear of float32's slow smallest numbers
NEIGHBOURS = (9, 3)  # bins and frames: a source that owns the cells around one is likely to own it too
NEIGHBOURS_FLOOR = 0.02
SMOOTHING = (3, 3)  # of the mask that is applied, since lone cells sound like twitter
MASK_FLOOR, MASK_POWER = 0.1, 0.7  # a harder mask removes more, but a recogniser minds its artefacts
LOADING = 1e-4  # of the mean diagonal, for float32's sake
SPEECH_BINS = (HERTZ > 200) & (HERTZ < 4000)
TINY = 1e-18  # for digital silence


@dataclass
class Block:
    index: int
    spectra: np.ndarray  # (FRAMES, microphones, BINS), without the late echoes
    steering: dict[int, np.ndarray] = field(default_factory=dict)  # of each source, as it was then
    active: set[int] = field(default_factory=lambda: {NOISE})
    masks: dict[int, np.ndarray] = field(default_factory=dict)  # (FRAMES, BINS)
    powers: dict[int, np.ndarray] = field(default_factory=dict)  # (BINS)


class Piece(NamedTuple):
    """One block of someone's voice, as the first microphone hears them."""

    spectra: np.ndarray  # (FRAMES, BINS)
    rivals_energy: float = 0.0  # of the other people's voices, which were taken out


class Cutter:
    """All that one microphone allows: a voice is simply its sound."""

    array: MicrophoneArray | None = None

    def __init__(self, microphones: int = 1) -> None:
        self.microphones, self._analyse = microphones, Analysis(microphones)
        self.pending: deque[Block] = deque()

    def add(self, index: int, samples: np.ndarray, places_m: dict[int, np.ndarray]) -> None:
        """The next block of sound, and where everyone is in the head frame."""
        self.pending.append(Block(index, self._analyse(samples)))

    def mark(self, id_: int, from_index: int) -> None:
        """Says that a source has sounded from that block until now."""
        for block in self.pending:
            if block.index >= from_index:
                block.active.add(id_)

    def advance(self) -> Block | None:
        """Returns the oldest block, once its time has come to be settled."""
        return self.pending.popleft() if len(self.pending) >= PENDING_BLOCKS else None

    def share(self, id_: int) -> float:
        """How much of the newest block's sound is known to be theirs."""
        return 0.0

    def voice(self, id_: int, block: Block) -> Piece:
        return Piece(block.spectra[:, 0])


class Separator(Cutter):
    """For one arrangement of two microphones or more."""

    array: MicrophoneArray

    def __init__(self, array: MicrophoneArray) -> None:
        super().__init__(len(array.positions_m))
        self.array = array
        self._dereverberate = Dereverberation(self.microphones)
        self._sources: dict[int, Source] = {}

    def add(self, index: int, samples: np.ndarray, places_m: dict[int, np.ndarray]) -> None:
        is_speech = bool(self.pending and self.pending[-1].active - {NOISE, ROBOT})
        for id_ in self._sources.keys() - {NOISE, ROBOT, *places_m, *self._active()}:
            del self._sources[id_]
        for id_, point_m in places_m.items():
            self._source(id_).move_to(point_m)
        steering = {id_: source.steering for id_, source in self._sources.items()}
        self.pending.append(Block(index, self._dereverberate(self._analyse(samples), is_speech), steering))

    def advance(self) -> Block | None:
        ids = sorted(self._active())
        blocks = list(self.pending) if ids != [NOISE] else [self.pending[0]]  # noise alone needs only one look
        settled = super().advance()
        self._em_step(ids, blocks, FRAMES if settled else 0)
        return settled

    def share(self, id_: int) -> float:
        return float(self.pending[-1].masks[id_][:, SPEECH_BINS].mean())

    def voice(self, id_: int, block: Block) -> Piece:
        covariances = {k: self._sources[k].covariance * algebra.outer(self._steering(k, block)) for k in block.masks}
        own = covariances.pop(id_)
        others = np.sum([block.powers[k] * covariance for k, covariance in covariances.items()], axis=0)
        factor = algebra.cholesky(others, LOADING * algebra.diagonal(others).mean(axis=0) + TINY)
        columns = algebra.solve(factor, own.conj())  # a Hermitian matrix's columns are its rows' conjugates
        beam = columns[:1] / algebra.diagonal(columns).sum(axis=0)  # as Souden, Benesty and Affes (2010) write MVDR
        gain = np.maximum(cv2.blur(block.masks[id_], SMOOTHING), MASK_FLOOR) ** MASK_POWER
        rivals = sum(block.masks[k] for k in block.active - {NOISE, ROBOT, id_})
        rivals_energy = float(np.sum(rivals * np.abs(block.spectra[:, 0]) ** 2))
        return Piece(algebra.apply(beam, block.spectra)[:, 0] * gain, rivals_energy)

    def _em_step(self, ids: list[int], blocks: list[Block], settled_frames: int) -> None:
        """The arrays are (sources, frames, BINS)."""
        sources = [self._source(id_) for id_ in ids]
        aligned = [np.concatenate([each.spectra * self._steering(id_, each).conj() for each in blocks]) for id_ in ids]
        distances = np.array([source.distances(spectra) for source, spectra in zip(sources, aligned)]) + TINY
        scores = -TRUSTED_MICROPHONES * np.log(distances * np.array([source.volume for source in sources])[:, None])
        is_active = np.array([[id_ in block.active for block in blocks] for id_ in ids]).repeat(FRAMES, axis=1)
        priors = np.where(is_active, 1, UNEXPECTED).astype(np.float32)[..., None]
        posteriors = _shared_out(priors * np.exp(np.maximum(scores - scores.max(axis=0), LEAST_SCORE)))
        # Only the masks heed their neighbours. If the fit did too, a source would starve in the bands that it loses.
        masks = _shared_out(posteriors * [cv2.blur(each, NEIGHBOURS) + NEIGHBOURS_FLOOR for each in posteriors])

        for n, source in enumerate(sources):
            source.fit(aligned[n], posteriors[n] * is_active[n, :, None], distances[n], settled_frames)
        for n, block in enumerate(blocks):
            frames = slice(n * FRAMES, (n + 1) * FRAMES)
            block.masks = dict(zip(ids, masks[:, frames]))
            block.powers = dict(zip(ids, (masks[:, frames] * distances[:, frames]).sum(axis=1)))

    def _active(self) -> set[int]:
        return {id_ for block in self.pending for id_ in block.active}

    def _source(self, id_: int) -> Source:
        if id_ not in self._sources:
            self._sources[id_] = Source(self.array)
        return self._sources[id_]

    def _steering(self, id_: int, block: Block) -> np.ndarray:
        """Someone who was not yet known is taken to have been where they were found."""
        return block.steering.setdefault(id_, self._sources[id_].steering)


def _shared_out(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=0)

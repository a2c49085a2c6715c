"""Guided source separation (Boeddeker and others 2018), worked in blocks as the sound arrives.

Each cell of the spectrogram belongs to one source of a mixture of complex angular central Gaussians (Ito, Araki and
Nakatani 2016). Who speaks when says which sources may own a cell, and where they are starts each one off. The
shares, or *masks*, steer an MVDR beamformer, and are applied gently after it.

Unlike the paper's, this EM never sees a whole turn. It takes one step a block, over the blocks still *pending*; the
oldest is then settled, and only its sums are kept. So a late decision still counts, and every block costs the same.
"""

from collections import deque
from dataclasses import dataclass, field

import cv2
import numpy as np

from edge_avloc.rig.acoustics import MicrophoneArray
from edge_avloc.voices import algebra
from edge_avloc.voices.reverberation import Dereverberation
from edge_avloc.voices.source import Source
from edge_avloc.voices.spectra import BINS, FRAMES, HERTZ, Analysis

NOISE, ROBOT = -1, -2  # the sources that are nobody, beside people's ids
PENDING_BLOCKS = 10
UNEXPECTED = 0.02  # the prior of a talker just before or after their turn, against 1 within it
NEIGHBOURS = (13, 3)  # bins and frames: a source that owns the cells around one is likely to own it too
NEIGHBOURS_FLOOR = 0.02
MASK_FLOOR, MASK_POWER = 0.1, 0.7  # a harder mask removes more, but a recogniser minds its artefacts
LOADING = 1e-4
SPEECH_BINS = (HERTZ > 200) & (HERTZ < 4000)
TINY = 1e-18


@dataclass
class Block:
    index: int
    spectra: np.ndarray  # (FRAMES, microphones, BINS), without the late echoes
    steering: dict[int, np.ndarray] = field(default_factory=dict)  # of each source, as it was then
    active: set[int] = field(default_factory=lambda: {NOISE})
    masks: dict[int, np.ndarray] = field(default_factory=dict)  # (FRAMES, BINS)
    powers: dict[int, np.ndarray] = field(default_factory=dict)  # (BINS)


class Separator:
    """For one arrangement of microphones. With a single one, `array` is None and a voice is simply its sound."""

    def __init__(self, array: MicrophoneArray | None) -> None:
        self.array = array
        microphones = len(array.positions_m) if array else 1
        self._analyse, self._dereverberate = Analysis(microphones), Dereverberation(microphones)
        self._sources = {NOISE: Source(array), ROBOT: Source(array)} if array else {}
        self.pending: deque[Block] = deque()

    def add(self, index: int, samples: np.ndarray, places_m: dict[int, np.ndarray]) -> None:
        """The next block of sound, and where everyone is in the head frame."""
        block = Block(index, self._analyse(samples))
        if self.array:
            is_speech = bool(self.pending) and len(self.pending[-1].active - {ROBOT}) > 1
            block.spectra = self._dereverberate(block.spectra, is_speech)
            wanted = {NOISE, ROBOT, *places_m}.union(*(each.active for each in self.pending))
            self._sources = {id_: self._sources.get(id_) or Source(self.array) for id_ in wanted}
            for id_, point_m in places_m.items():
                self._sources[id_].move_to(point_m)
            block.steering = {id_: source.steering for id_, source in self._sources.items()}
        self.pending.append(block)

    def mark(self, id_: int, blocks: range) -> None:
        """Says that a source sounds in these blocks, which may be past."""
        for block in self.pending:
            if block.index in blocks:
                block.active.add(id_)

    def refine(self) -> Block | None:
        """One step of EM. Returns the oldest block, once its turn has come to be settled."""
        is_full = len(self.pending) >= PENDING_BLOCKS
        if self.array:
            ids = sorted(set().union(*(block.active for block in self.pending)))
            blocks = list(self.pending) if len(ids) > 1 else [self.pending[0]]  # noise alone needs one look
            self._step(ids, blocks, FRAMES * is_full)
        return self.pending.popleft() if is_full else None

    def share(self, id_: int) -> float:
        """How much of the newest block's sound is theirs."""
        block = self.pending[-1]
        return float(block.masks[id_][:, SPEECH_BINS].mean()) if id_ in block.masks else 0.0

    def voice(self, id_: int, block: Block) -> np.ndarray:
        """(FRAMES, BINS): that person alone, as the first microphone would hear them."""
        if id_ not in block.masks:
            return block.spectra[:, 0]
        covariances = {
            k: self._sources[k].covariance * algebra.outer(self._steering(k, block))
            for k in block.masks
            if k in self._sources
        }
        others = sum(block.powers[k] * covariance for k, covariance in covariances.items() if k != id_)
        factor = algebra.cholesky(others, LOADING * algebra.diagonal(others).mean(axis=0) + TINY)
        columns = algebra.solve(
            factor, covariances[id_].conj()
        )  # a Hermitian matrix's columns are its rows' conjugates
        beam = columns[:1] / algebra.diagonal(columns).sum(axis=0)  # Souden, Benesty and Affes 2010
        gain = np.maximum(cv2.blur(block.masks[id_], (3, 3)), MASK_FLOOR) ** MASK_POWER
        return algebra.apply(beam, block.spectra)[:, 0] * gain

    def _step(self, ids: list[int], blocks: list[Block], settled_frames: int) -> None:
        aligned, distances, scores = [], [], []
        for id_ in ids:
            aligned.append(np.concatenate([block.spectra * self._steering(id_, block).conj() for block in blocks]))
            distance, log_determinant = self._sources[id_].distances(aligned[-1])
            distances.append(distance + TINY)
            scores.append(-log_determinant - aligned[-1].shape[1] * np.log(distances[-1]))
        likelihoods = np.exp(np.maximum(scores - np.max(scores, axis=0), -30))
        priors = np.array([[1.0 if id_ in block.active else UNEXPECTED for block in blocks] for id_ in ids], "f")
        likelihoods *= priors.repeat(FRAMES, axis=1)[..., None]
        masks = likelihoods / likelihoods.sum(axis=0)
        for _ in range(ROUNDS):
            masks = likelihoods * [cv2.blur(mask, NEIGHBOURS) + NEIGHBOURS_FLOOR for mask in masks]
            masks /= masks.sum(axis=0)

        for block in blocks:
            block.masks, block.powers = {}, {}
        for id_, spectra, mask, distance in zip(ids, aligned, masks, distances):
            self._sources[id_].fit(spectra, mask, distance, settled_frames)
            powers = (mask * distance).reshape(-1, FRAMES, BINS).mean(axis=1)
            for block, block_mask, power in zip(blocks, mask.reshape(-1, FRAMES, BINS), powers):
                block.masks[id_], block.powers[id_] = block_mask, power

    def _steering(self, id_: int, block: Block) -> np.ndarray:
        """Someone who was not yet known is taken to have been where they were found."""
        return block.steering.setdefault(id_, self._sources[id_].steering)


ROUNDS = 2

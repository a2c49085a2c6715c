"""Takes the robot's own loudspeaker out of every microphone, given what it was sent.

A partitioned-block frequency-domain Kalman filter (Kuech, Mabande and Enzner, 2014). It needs no double-talk detector:
its step shrinks by itself when the error is more than its own doubt explains. Where this departs from the paper:

- The microphones share one doubt, and so one gain. What is left of a talker keeps its phases between them.
- It starts with no doubt. Doubt is raised wherever the error still correlates with the playback, which finds the
  loudspeaker's delay, and finds it again when the head has turned.
- A small loudspeaker squashes its peaks, so the playback x is first bent into x + bend * x|x|.
"""

import math
from typing import NamedTuple

import numpy as np

from edge_avloc.hearing.resampler import SAMPLES
from edge_avloc.runtime.jit import kernel

BLOCK = 384  # samples: 24 ms
BLOCKS, BINS = SAMPLES // BLOCK, BLOCK + 1
PARTITIONS = 16  # of a block each: 200 ms for a late loudspeaker, and the rest for the room
EMPHASIS = 0.95  # flattens the spectrum, or strong low tones would leak into every bin of a block
SETTLING = 0.3  # how far a step lowers the doubt. The paper's 0.5 assumes blocks that are independent.
DRIFT = 3e-4  # of the echo path's power, a block

CLUES_KEPT = 0.85  # a block
CHANCE_PEAK = math.sqrt(BINS / (2 * (1 - CLUES_KEPT**2))) / BLOCK  # their correlation's standard deviation
CLEAR_PEAK, FULL_PEAK = 6.5, 25.0  # in those: beyond chance among all the lags, and of an echo that is all still there
FOUND_DOUBT = 4.0  # over the error's power per playback's, since the error fills only half of its transform
ROOM_SHARE, ROOM_DECAY = 0.03, 0.6  # of that doubt: for the partitions beside the peak, and for each later one
SEARCH_WINDOWS = 5  # of playback. A loudspeaker that is not found by then is not drowning anyone.
SETTLING_WINDOWS = 2  # after it is found
HARMFUL = 1.3  # the error's power over the microphones'

BEND_KEPT, BEND_DAMPING = 0.9, 0.01
BEND_EVIDENCE = 1e5  # how far the echo must stand out before its bend is fitted
LEAK_BANDS = 8  # in each, the leak is what remains of the echo's power
LEAK_UP, LEAK_DOWN, MOST_LEAK = (
    1.05,
    0.7,
    4.0,
)  # a window. It follows a low quantile, since talkers only add to the error.
RINGING_KEPT = 0.7  # of the echo's power, a block: what leaks is spread in time
OVERSUBTRACTION, STANDS_OUT = 8.0, 0.25  # of the leftover; and the share of the error that must then remain
SILENT_RMS = (2e-4, 3e-3)  # a playback channel may hiss: silence is 12 dB over its quietest, within these
RINGING_WINDOWS = math.ceil(PARTITIONS / BLOCKS)


class Cancelled(NamedTuple):
    samples: np.ndarray  # (microphones, SAMPLES)
    leftover: np.ndarray  # (BLOCKS, BINS): the share of each bin's power that is likely still the loudspeaker's
    suppressed: np.ndarray  # the first microphone, with those bins turned down too


class EchoCanceller:
    def __init__(self, microphones: int) -> None:
        self.has_found = False  # whether the loudspeaker was ever heard
        self._path = np.zeros((PARTITIONS, microphones, BINS), np.complex64)
        self._doubt = np.zeros((PARTITIONS, BINS), np.float32)
        self._error_power = np.zeros(BINS, np.float32)
        self._sent = np.zeros((2, BLOCK + SAMPLES), np.float32)  # x and x|x|, emphasised
        self._sent_frames = np.lib.stride_tricks.sliding_window_view(self._sent, 2 * BLOCK, axis=1)[:, ::BLOCK]
        self._sent_spectra = np.zeros((2, PARTITIONS + BLOCKS - 1, BINS), np.complex64)  # oldest first
        self._last_sent, self._last_heard, self._last_echo = np.zeros(2), np.zeros(microphones), np.zeros(microphones)
        self._clues, self._powers = np.zeros((PARTITIONS, BINS), np.complex64), np.zeros((PARTITIONS + 1, BINS))
        self._bend, self._bend_evidence = 0.0, np.zeros((2, 2))
        self._leak, self._ringing, self._unsure_until = np.ones(LEAK_BANDS), np.zeros(BINS), SEARCH_WINDOWS
        self._quietest_rms, self._silent_windows, self._windows = math.inf, RINGING_WINDOWS + 1, 0

    @property
    def is_playing(self) -> bool:
        """Whether the loudspeaker may be sounding, however late it is."""
        return self._silent_windows < RINGING_WINDOWS

    def __call__(self, samples: np.ndarray, playback: np.ndarray) -> Cancelled | None:
        """Takes (microphones, SAMPLES) and (SAMPLES,). None while there is nothing to cancel."""
        rms = math.sqrt(max(playback @ playback / SAMPLES - (playback.sum() / SAMPLES) ** 2, 0.0))
        self._quietest_rms = min(self._quietest_rms, rms)
        is_silent = rms < min(max(4 * self._quietest_rms, SILENT_RMS[0]), SILENT_RMS[1])
        self._silent_windows = self._silent_windows + 1 if is_silent else 0
        if self._silent_windows > RINGING_WINDOWS:
            self._last_heard[:], self._last_echo[:] = samples[:, -1], 0
            return None
        self._windows += 1
        sent, heard = self._send(playback), _emphasised(samples, self._last_heard)
        errors, first_spectra = self._filter(sent, heard)
        echo = heard - errors
        echo_spectra = _block_spectra(echo[0].reshape(BLOCKS, BLOCK))
        unsettled = self._find(
            sent, first_spectra, is_harmful=np.vdot(errors, errors) > HARMFUL * np.vdot(heard, heard)
        )
        if unsettled:
            self._doubt_path(unsettled * min(np.vdot(errors, errors) / (np.vdot(echo, echo) + 1e-20), 1.0))
        leftover = _leftover(first_spectra, echo_spectra, unsettled, self._leak, self._ringing)
        if self._windows <= self._unsure_until:
            leftover[:] = 1
        if not unsettled:  # or the bend would make up for what the filter has yet to learn
            self._fit_bend(first_spectra, echo_spectra)
        self._trim()
        return Cancelled(samples - _plain(echo, self._last_echo), leftover, _suppressed(first_spectra, leftover))

    def _send(self, playback: np.ndarray) -> np.ndarray:
        """The spectra of the bent playback, as far back as the filter reaches."""
        self._sent[:, :BLOCK] = self._sent[:, -BLOCK:]
        self._sent[:, BLOCK:] = _emphasised(np.array([playback, playback * np.abs(playback)]), self._last_sent)
        self._sent_spectra[:, :-BLOCKS] = self._sent_spectra[:, BLOCKS:]
        self._sent_spectra[:, -BLOCKS:] = np.fft.rfft(self._sent_frames)
        return self._sent_spectra[0] + np.float32(self._bend) * self._sent_spectra[1]

    def _filter(self, sent: np.ndarray, heard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The errors, and the first one's spectrum in each block."""
        errors, first_spectra = np.empty_like(heard), np.empty((BLOCKS, BINS), np.complex64)
        for block in range(BLOCKS):
            now, reach = slice(block * BLOCK, (block + 1) * BLOCK), sent[block : block + PARTITIONS]
            errors[:, now] = heard[:, now] - _block_samples(_predict(self._path, reach, len(heard)))
            spectra = _block_spectra(errors[:, now])
            _adapt(self._path, self._doubt, reach, spectra, self._error_power)
            first_spectra[block] = spectra[0]
        return errors, first_spectra

    def _find(self, sent: np.ndarray, error_spectra: np.ndarray, is_harmful: bool) -> float:
        """Raises the doubt around any lag at which the error clearly correlates with the playback (GCC-PHAT).

        A filter that `is_harmful` then starts anew, which is quicker than unlearning.
        Returns about how much of the error is such echo, from 0 to 1.
        """
        _gather_clues(sent, error_spectra, self._clues, self._powers)
        peaks = np.abs(np.fft.irfft(self._clues)[:, :BLOCK]).max(axis=1) / CHANCE_PEAK
        if peaks[found := peaks.argmax()] < CLEAR_PEAK:
            return 0.0
        if is_harmful or not self.has_found:
            self._path[:] = self._doubt[:] = 0
            self.has_found, self._unsure_until = True, self._windows + SETTLING_WINDOWS
        sent_power, error_power = (np.convolve(self._powers[row], np.ones(17), "same") for row in (found, -1))
        later = found - np.arange(PARTITIONS)
        shares = np.where(later == 0, 1, (later >= -1) * ROOM_SHARE * ROOM_DECAY ** np.maximum(later - 1, 0))
        doubt = FOUND_DOUBT * error_power / (sent_power + 0.01 * sent_power.mean())
        np.maximum(self._doubt, shares[:, None] * doubt, out=self._doubt, casting="unsafe")
        return min(float(peaks[found] / FULL_PEAK) ** 2, 1.0)

    def _doubt_path(self, share: float) -> None:
        """A path that has changed has done so at every frequency, also those that the playback lacks just now."""
        powers = (self._path.real**2 + self._path.imag**2).mean(axis=(1, 2))
        np.maximum(self._doubt, np.float32(FOUND_DOUBT * share) * powers[:, None], out=self._doubt)

    def _fit_bend(self, error_spectra: np.ndarray, echo_spectra: np.ndarray) -> None:
        """Regresses the error on the echo and on the echo of x|x|. Together they give a new gain and a new bend."""
        reaches = (self._sent_spectra[1, block : block + PARTITIONS] for block in range(BLOCKS))
        bent = _block_spectra(_block_samples(np.vstack([_predict(self._path, reach, 1) for reach in reaches])))
        products = _whitened_products(echo_spectra, bent, error_spectra)
        self._bend_evidence = evidence = BEND_KEPT * self._bend_evidence + products[:, :2]
        if evidence[0, 0] > BEND_EVIDENCE and evidence[1, 1] > 0:
            gain, bend = np.linalg.solve(evidence * (1 + BEND_DAMPING * np.eye(2)), products[:, 2])
            if abs(gain) < 0.5:
                self._path *= np.float32(1 + gain)
                self._bend += bend / (1 + gain)

    def _trim(self) -> None:
        """Cuts the partitions back to a block of taps each, half of them in turn."""
        partitions = self._path[self._windows % 2 :: 2]
        partitions[:] = np.fft.rfft(np.fft.irfft(partitions)[..., :BLOCK], 2 * BLOCK)


def _suppressed(spectra: np.ndarray, leftover: np.ndarray) -> np.ndarray:
    """Scraps of the robot's voice still sound like speech, so there is silence unless something else stands out."""
    kept = spectra * np.maximum(1 - OVERSUBTRACTION * leftover, 0)
    if np.vdot(kept, kept).real < STANDS_OUT * np.vdot(spectra, spectra).real:
        return np.zeros(SAMPLES, np.float32)
    return _plain(_block_samples(kept).reshape(1, SAMPLES), np.zeros(1))[0]


def _block_samples(spectra: np.ndarray) -> np.ndarray:
    """Overlap-save: only the second half is free of wrapping."""
    return np.fft.irfft(spectra)[:, BLOCK:].astype(np.float32, copy=False)


def _block_spectra(samples: np.ndarray) -> np.ndarray:
    padded = np.zeros((len(samples), 2 * BLOCK), np.float32)
    padded[:, BLOCK:] = samples
    return np.fft.rfft(padded).astype(np.complex64, copy=False)


@kernel
def _emphasised(samples: np.ndarray, last: np.ndarray) -> np.ndarray:
    result = np.empty(samples.shape, np.float32)
    for m in range(len(samples)):
        result[m, 0] = samples[m, 0] - EMPHASIS * last[m]
        for i in range(1, samples.shape[1]):
            result[m, i] = samples[m, i] - np.float32(EMPHASIS) * samples[m, i - 1]
        last[m] = samples[m, -1]
    return result


@kernel
def _plain(emphasised: np.ndarray, last: np.ndarray) -> np.ndarray:
    result = np.empty(emphasised.shape, np.float32)
    for i in range(emphasised.shape[1]):
        for m in range(len(emphasised)):
            result[m, i] = last[m] = emphasised[m, i] + EMPHASIS * last[m]
    return result


@kernel
def _power(value: complex) -> float:
    return value.real * value.real + value.imag * value.imag


@kernel
def _predict(path: np.ndarray, sent: np.ndarray, microphones: int) -> np.ndarray:
    """The echo's spectrum at the first `microphones`. Partitions are in the order of `sent`: the longest lag first."""
    echo = np.zeros((microphones, BINS), np.complex64)
    for p in range(PARTITIONS):
        for m in range(microphones):
            for k in range(BINS):
                echo[m, k] += path[p, m, k] * sent[p, k]
    return echo


@kernel
def _adapt(path: np.ndarray, doubt: np.ndarray, sent: np.ndarray, errors: np.ndarray, power: np.ndarray) -> None:
    """One Kalman step. `power` follows the errors'."""
    microphones, gain = len(errors), np.empty(BINS, np.complex64)
    step, expected = np.empty(BINS, np.float32), np.empty(BINS, np.float32)
    for k in range(BINS):
        total = np.float32(1e-15)
        for m in range(microphones):
            total += _power(errors[m, k])
        power[k], expected[k] = 0.5 * (power[k] + total / microphones), 0
    for p in range(PARTITIONS):
        for k in range(BINS):
            expected[k] += doubt[p, k] * _power(sent[p, k])
    for p in range(PARTITIONS):
        for k in range(BINS):
            step[k] = doubt[p, k] / (expected[k] + power[k] + power[k])
            doubt[p, k] -= np.float32(SETTLING) * step[k] * _power(sent[p, k]) * doubt[p, k]
        for k in range(BINS):
            gain[k] = step[k] * sent[p, k].conjugate()
        for m in range(microphones):
            for k in range(BINS):
                path[p, m, k] += gain[k] * errors[m, k]
                doubt[p, k] += np.float32(DRIFT / microphones) * _power(path[p, m, k])


@kernel
def _gather_clues(sent: np.ndarray, errors: np.ndarray, clues: np.ndarray, powers: np.ndarray) -> None:
    """Running sums: of the phases between playback and error, and of each partition's power and, last, the error's."""
    kept = np.float32(CLUES_KEPT)
    tapered = np.zeros(BINS, np.complex64)
    for block in range(BLOCKS):
        for k in range(2, BINS - 2):  # by a Hann window, or the blocks' sharp edges would correlate
            tapered[k] = errors[block, k] + errors[block, k] - errors[block, k - 2] - errors[block, k + 2]
        for p in range(PARTITIONS):
            for k in range(BINS):
                cross = sent[block + p, k].conjugate() * tapered[k]
                clues[p, k] = kept * clues[p, k] + cross * (np.float32(1) / np.sqrt(_power(cross) + np.float32(1e-30)))
                powers[p, k] = kept * powers[p, k] + _power(sent[block + p, k])
        for k in range(BINS):
            powers[-1, k] = kept * powers[-1, k] + _power(errors[block, k])


@kernel
def _leftover(
    errors: np.ndarray, echo: np.ndarray, unsettled: float, leak: np.ndarray, ringing: np.ndarray
) -> np.ndarray:
    shares, width = np.ones((BLOCKS, BINS), np.float32), BLOCK // LEAK_BANDS
    for band in range(LEAK_BANDS):
        error_power = echo_power = 1e-20
        for block in range(BLOCKS):
            for k in range(max(band * width, 1), (band + 1) * width):
                ringing[k] = max(RINGING_KEPT * ringing[k], _nearby_power(echo, block, k))
                shares[block, k] = ringing[k] / _nearby_power(errors, block, k)
                error_power += _power(errors[block, k])
                echo_power += ringing[k]
        ratio = error_power / echo_power
        if ratio < MOST_LEAK:
            leak[band] = min(max(ratio, LEAK_DOWN * leak[band]), LEAK_UP * leak[band])
        leak[band] = max(leak[band], unsettled * min(ratio, MOST_LEAK))
        for block in range(BLOCKS):
            for k in range(band * width, (band + 1) * width):
                shares[block, k] = min(leak[band] * shares[block, k], 1.0)
    return shares


@kernel
def _nearby_power(spectra: np.ndarray, block: int, k: int) -> float:
    return (_power(spectra[block, k - 1]) + _power(spectra[block, k]) + _power(spectra[block, k + 1])) / 3 + 1e-20


@kernel
def _whitened_products(first: np.ndarray, second: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Of `first` and `second` with each other and with `errors`, over the errors' power."""
    products = np.zeros((2, 3))
    for block in range(BLOCKS):
        for k in range(1, BINS - 1):
            a, b, error = first[block, k], second[block, k], errors[block, k]
            weight = 1 / _nearby_power(errors, block, k)
            products[0, 0] += weight * _power(a)
            products[1, 1] += weight * _power(b)
            products[0, 1] += weight * (a.conjugate() * b).real
            products[0, 2] += weight * (a.conjugate() * error).real
            products[1, 2] += weight * (b.conjugate() * error).real
    products[1, 0] = products[0, 1]
    return products

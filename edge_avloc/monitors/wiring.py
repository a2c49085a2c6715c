"""Compares where voices are heard with where lips move: mends the channels' order, and names what it cannot mend.

Once an order has proved right, nothing more is computed until the sound is lost, as when a board is plugged in anew.
"""

import math
from collections import deque

import numpy as np

from edge_avloc.messages import WINDOW_S
from edge_avloc.monitors.delays import DETOUR
from edge_avloc.monitors.lips import TALKING, Faces, LipReader
from edge_avloc.monitors.microphone_faults import describe_miswiring
from edge_avloc.monitors.miswirings import Miswiring, miswirings, reordered
from edge_avloc.monitors.steered_response import MAX_EXHAUSTIVE, OWN_REACH, Order, SteeredResponse, load_kernels
from edge_avloc.monitors.tally import Tally
from edge_avloc.observations.heard import Heard, Itds
from edge_avloc.observations.seen import Seen
from edge_avloc.rig.acoustics import MicrophoneArray
from edge_avloc.rig.settings import Microphones

REPLUG_S = 1.0  # after so long without sound, the microphones may have been wired anew
# Every window is weighed, and lips are watched closely, only while another order fits better than the rig as it is
# written, and for so much speech at most. Otherwise one window in a few is enough.
EAGER_WINDOWS, CALM_STRIDE = round(30 / WINDOW_S), 3
WEIGH_EVERY = 4  # windows of speech
# Leads in evidence: to overturn the rig, to go back to it, and over every other order to stop watching.
TO_OVERTURN, TO_RETURN, TO_PROVE = 6.0, 1.0, 4.0
CORROBORATED = 3.5  # is enough to overturn it if two faces' lips agree
TO_WARN = 7.0  # of a turn, a slip or exchanged axes: they are many, so one of them fits by chance more often
TO_EXPLAIN = 3.0  # of a slip or a swap, once the sound alone has shown that there is one
SEARCH_WINDOWS, KEPT_WINDOWS = 16, 96  # with one talker plainly in view, between searches of all orders, and for them
SEARCH_GAIN = 0.1  # in fit, for an order that the search finds to be worth a trial


class WiringMonitor:
    def __init__(self, microphones: Microphones) -> None:
        self._microphones, self._positions_m = microphones, np.array(microphones.positions_m)
        self._miswirings = miswirings(self._positions_m)
        self.believed = self._miswirings[0]
        self.is_proved = self._is_done = self._is_suspect = False
        self.is_rig_refuted = False  # by delays that fit no direction
        self.wants_proof = False  # even of a rig that seems right
        self.faults: dict[str, str] = {}
        self._lips = LipReader()
        self._windows = self._deaf_windows = 0
        self._trial: Trial | None = None
        load_kernels()

    @property
    def needs_lips(self) -> bool:
        """Whether it waits for them to settle a doubt."""
        windows = self._trial.tally.windows if self._trial else 0
        is_doubted = windows < WEIGH_EVERY or self._is_suspect or self.is_rig_refuted or self.wants_proof
        return is_doubted and not self.is_proved and windows < EAGER_WINDOWS

    def update(self, heard: Heard | None, columns: tuple[int, ...], seen: Seen | None, is_misleading: bool) -> None:
        """`columns` are the channels that were `heard`. Sound `is_misleading` while the robot talks, for one."""
        self._deaf_windows = 0 if heard else self._deaf_windows + 1
        if self._deaf_windows * WINDOW_S > REPLUG_S:
            self._trial = None
            self.is_proved = self._is_done = self._is_suspect = False
        if self._is_done or not (heard and heard.array and seen and seen.faces) or is_misleading:
            return
        if not self._trial or self._trial.columns != columns:
            self._trial = Trial(heard.array, columns, self._miswirings)
        trial, self._windows = self._trial, self._windows + 1
        if not self.needs_lips and self._windows % CALM_STRIDE:
            return
        trial.tally.silent_windows += not heard.speech.is_open
        faces = self._lips.read(seen, heard.speech.is_open)
        if not faces or not trial.add(heard.itds, faces) or trial.tally.windows % WEIGH_EVERY:
            return
        self._weigh(trial.tally)
        if order := trial.better_order(self._positions_m):
            self._miswirings = [*self._miswirings, reordered(self._positions_m, order)]
            trial.restart(self._miswirings)

    def _weigh(self, tally: Tally) -> None:
        everything, evidence = tally.miswirings, tally.evidence
        best = int(np.argmax(tally.support * [one.preference for one in everything]))
        candidate, now = everything[best], everything.index(self.believed)
        as_written = evidence[best if candidate.kind == "none" else 0]
        lead = evidence[best] - as_written
        if lead > self._lead_needed(tally, best) and evidence[best] > evidence[now] - TO_RETURN:
            self.believed = candidate
        elif as_written > evidence[now] + TO_RETURN:
            self.believed = everything[0]

        self.is_proved, self._is_suspect = False, True
        if candidate.order and candidate.order == self.believed.order:
            rivals = [n for n, one in enumerate(everything) if one.order and one.order != candidate.order]
            margin = float(evidence[best] - evidence[rivals].max())
            self.is_proved, self._is_suspect = margin > TO_PROVE, margin < 0 or candidate.kind != "none"
            is_beyond_doubt = not self.is_rig_refuted if candidate.kind == "none" else lead > 2 * TO_OVERTURN
            self._is_done = self.is_proved and is_beyond_doubt
        self.faults = describe_miswiring(self.believed, self._microphones, self.is_proved)

    def _lead_needed(self, tally: Tally, index: int) -> float:
        candidate = tally.miswirings[index]
        is_offset = candidate.kind == "turn" or (candidate.kind == "slip" and len(self._positions_m) == 2)
        if is_offset and not tally.is_spread:  # a loudspeaker beside a screen fits some offset, but at one place only
            return math.inf
        if self.is_rig_refuted and candidate.kind in ("order", "slip") and not candidate.axes:
            return TO_EXPLAIN
        if not candidate.order:
            return TO_WARN
        return CORROBORATED if tally.is_corroborated(index) else TO_OVERTURN


class Trial:
    """The miswirings, put to the test on one set of working channels."""

    def __init__(self, array: MicrophoneArray, columns: tuple[int, ...], candidates: list[Miswiring]) -> None:
        self.columns = columns
        # The idle ones come last, and still tell where a solid head is.
        self._rows = [*columns, *(m for m in range(len(candidates[0].positions_m)) if m not in columns)]
        self.response = SteeredResponse(array, reach=OWN_REACH + DETOUR)
        self._talks: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=KEPT_WINDOWS)
        self._fresh_talks = 0
        self.restart(candidates)

    def restart(self, candidates: list[Miswiring]) -> None:
        self.tally = Tally(candidates)
        self._layouts_m = np.array([one.positions_m[self._rows] for one in candidates])
        self._lags_s = np.array([[one.lags_s.get(column, 0.0) for column in self._rows] for one in candidates])

    def add(self, itds: Itds, faces: Faces) -> bool:
        """False if there was too little sound."""
        if (curves := self.response.curves(itds)) is None:
            return False
        self.tally.add(faces, self.response.fits(curves, faces.positions_m, self._layouts_m, self._lags_s))
        if len(talkers_m := faces.positions_m[faces.lips > TALKING]) == 1:
            self._talks.append((curves, talkers_m[0]))
            self._fresh_talks += 1
        return True

    def better_order(self, positions_m: np.ndarray) -> Order | None:
        """Many microphones have too many orders to try each in every window, so now and then the best is sought."""
        if len(positions_m) <= MAX_EXHAUSTIVE or self._fresh_talks < SEARCH_WINDOWS:
            return None
        self._fresh_talks = 0
        order = self.response.likeliest_order(self._talks, positions_m, self.columns)
        best = self.tally.support.argmax()
        layouts_m = np.array([self._layouts_m[best], positions_m[list(order)][self._rows]])
        lags_s = self._lags_s[[int(best), 0]]
        old, new = np.mean([self.response.fits(c, at[None], layouts_m, lags_s)[0] for c, at in self._talks], axis=0)
        is_known = any(one.order == order for one in self.tally.miswirings)
        return order if new > old + SEARCH_GAIN and not is_known else None

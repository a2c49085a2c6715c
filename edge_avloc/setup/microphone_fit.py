"""Finds the order, turn and spacing of the microphones that put the most voices on faces, above all on moving lips."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_avloc.errors import InputError
from edge_avloc.hearing.ears import Ears
from edge_avloc.messages import WINDOW_S
from edge_avloc.monitors.microphones import MicrophoneMonitor
from edge_avloc.monitors.steered_response import Order, SteeredResponse, placed, rewirings
from edge_avloc.monitors.wiring import GOOD_FIT, Faces, LipReader
from edge_avloc.pipeline import Pipeline
from edge_avloc.rig.settings import Microphones, Rig
from edge_avloc.runtime import models
from edge_avloc.setup.file_checks import without
from edge_avloc.windows.window import Window

SCALES = np.geomspace(0.5, 2.0, 15)
MAX_MOMENTS = 400  # 48 s of speech; more adds only time
MIN_MOMENTS, MIN_SPAN_DEG = 20, 15.0
SHARPNESS = 6.0  # how fast a face's claim to a voice falls with its fit
LIPS_ODDS, UNSEEN_ODDS = 10.0, 0.1  # against a still face that fits perfectly
TURN_COST = 0.02  # a degree: of two layouts that sound alike, the less turned one is the wiring's fault
DECISIVE = 12.0  # log-likelihood; neighbouring windows are far from independent
HEAD_MODEL_ERROR = 0.14  # in view, a real head's delays differ this much from a sphere's; at the sides they agree
AGAIN = "Record again, with one person who faces the cameras from 1 to 2 m and walks from side to side, talking."
# Faults that cost only some moments.
PASSING = ("dark", "corrupt_picture", "frozen", "unsynchronised_cameras", "clipping")
PATIENCE_S = 3.0  # with any other


class Moment(NamedTuple):
    """A window of speech with someone in view."""

    curves: np.ndarray
    faces: Faces


@dataclass(frozen=True)
class Layout:
    order: Order
    turn_deg: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True)
class MicrophoneFit:
    layout: Layout
    heard_s: float  # of speech with someone in view
    explained_s: float  # of that, what comes from a face
    explained_before_s: float
    span_deg: tuple[float, float]


def fit_microphones(rig: Rig, microphones: Microphones, windows: Iterable[Window]) -> MicrophoneFit:
    """Raises InputError if the windows cannot tell."""
    ears = Ears(microphones, *models.find(models.SPEECH))
    if not ears.array:
        raise InputError("The rig has one microphone, so there is no layout to fit.")
    positions_m, response = ears.array.positions_m, SteeredResponse(ears.array, 1.3 * SCALES[-1])
    moments = _watch(
        Pipeline(without(rig, "microphones")), ears, MicrophoneMonitor(microphones, False), response, windows
    )
    if len(moments) < MIN_MOMENTS:
        raise _cannot_tell(f"It has only {len(moments) * WINDOW_S:.1f} s of speech with a face in view.")
    search = LayoutSearch(response, moments, positions_m)
    layout, lead = search.best()
    azimuths_deg, before = search.explained(layout), search.explained(search.own)
    if len(azimuths_deg) < max(MIN_MOMENTS, 0.25 * len(moments)):
        raise _cannot_tell("However the microphones are placed, most of the speech comes from no face in view.")
    right_deg, left_deg = np.percentile(azimuths_deg, (10, 90)).tolist()
    if left_deg - right_deg < MIN_SPAN_DEG:
        raise _cannot_tell(f"All the speech in view comes from one place, at {np.median(azimuths_deg):.0f} degrees.")
    if lead < DECISIVE:
        raise _cannot_tell("Two quite different layouts of the microphones explain it about equally well.")
    if not SCALES[0] < layout.scale < SCALES[-1]:
        raise InputError("The microphones' spacing is wrong by a factor of 2 or more. Measure `positions_m` again.")
    heard_s, explained_s, before_s = (len(some) * WINDOW_S for some in (moments, azimuths_deg, before))
    return MicrophoneFit(layout, heard_s, explained_s, before_s, (right_deg, left_deg))


def _cannot_tell(cause: str) -> InputError:
    return InputError(f"The recording cannot tell where the microphones are. {cause} {AGAIN}")


def _watch(
    sight: Pipeline, ears: Ears, monitor: MicrophoneMonitor, response: SteeredResponse, windows: Iterable[Window]
) -> list[Moment]:
    """`sight` is deaf, so that the wrong microphones cannot pull at the faces."""
    moments, read_lips, faulty_s = [], LipReader(), 0.0
    for window in windows:
        sight.step(window)
        faces = read_lips(sight.seen)
        audible = sight.robot.is_audible(window.end_t)
        heard = ears.listen(window.sound, [], monitor.check(window.sound), audible) if window.sound else None
        faults = [message for code, message in (sight.faults | monitor.faults).items() if code not in PASSING]
        faulty_s = faulty_s + WINDOW_S if faults else 0.0
        if faulty_s > PATIENCE_S:
            raise InputError(f"{faults[0]} Then calibrate the microphones again.")
        usable = heard and heard.speech.is_open and not audible and not faults
        if heard and faces and usable and (curves := response.curves(heard.itds)) is not None:
            moments.append(Moment(curves, faces))
        if len(moments) == MAX_MOMENTS:
            break
    return moments


class LayoutSearch:
    """A coarse grid over every turn and spacing, for each order of the channels, and then a fine one."""

    def __init__(self, response: SteeredResponse, moments: list[Moment], positions_m: np.ndarray) -> None:
        self._response, self._moments, self._positions_m = response, moments, positions_m
        self._radius_m = np.linalg.norm(positions_m - positions_m.mean(axis=0), axis=1).max()
        self.own = Layout(tuple(range(len(positions_m))))

    def best(self) -> tuple[Layout, float]:
        """The likeliest layout, and its lead over the best one that is quite different."""
        step_deg = 6 if self._radius_m > 0.06 else 15  # a larger array has sharper peaks
        turns_deg, scales = np.arange(-180.0, 180, step_deg), SCALES if self._radius_m > 0.06 else SCALES[1::3]
        tried: dict[Layout, float] = {}
        layout, origin = self._first_guess(), None
        while layout.order != origin:  # many microphones have too many orders, so climb from swap to swap
            origin = layout.order
            orders = {tuple(order) for order in np.array(origin)[rewirings(len(origin))].tolist()}
            fresh = sorted(orders - {layout.order for layout in tried})
            tried |= self._scores([Layout(o, turn, scale) for o in fresh for turn in turns_deg for scale in scales])
            layout = max(tried, key=tried.__getitem__)
        best, score = self._refine(layout, step_deg)
        moves_m = np.linalg.norm(self._place(list(tried), False) - self._place([best], False), axis=2).max(axis=1)
        rivals = [rival for rival, move_m in zip(tried, moves_m) if move_m > 0.6 * self._radius_m]
        lead = score - self._refine(max(rivals, key=tried.__getitem__), step_deg / 4)[1]
        # What the recording does not clearly call for stays as the user measured it.
        order, turn_deg, scale = best.order, best.turn_deg, best.scale
        if self._response.array.on_head and abs(np.log(scale)) < HEAD_MODEL_ERROR:
            return self._plainest(order, turn_deg, 1.0), lead
        return self._plainest(order, turn_deg, scale), lead

    def _plainest(self, order: tuple[int, ...], turn_deg: float, scale: float) -> Layout:
        fullest = Layout(order, turn_deg, scale)
        scores = self._scores([Layout(order), Layout(order, 0.0, scale), Layout(order, turn_deg), fullest])
        return next(layout for layout, score in scores.items() if score > scores[fullest] - DECISIVE / 2)

    def explained(self, layout: Layout) -> list[float]:
        """The azimuth of each moment's face, where the layout puts the voice on one."""
        layouts_m, azimuths_deg = self._place([layout]), []
        for curves, faces in self._moments:
            fits = self._response.fits(curves, faces.positions_m, layouts_m)[:, 0]
            x, y, _ = faces.positions_m[fits.argmax()]
            azimuths_deg += [float(np.degrees(np.arctan2(y, x)))] if fits.max() > GOOD_FIT else []
        return azimuths_deg

    def _first_guess(self) -> Layout:
        """A climb from the rig's order can end on a lesser peak if the true one is far from it."""
        lone = [
            (curves, talkers_m[0])
            for curves, faces in self._moments
            if len(talkers_m := faces.positions_m[faces.talking | (len(faces.talking) == 1)]) == 1
        ]
        guesses = [
            Layout(self._response.likeliest_order(lone, placed(self._positions_m, turn_deg)), turn_deg)
            for turn_deg in (0.0, -15.0, 15.0, 30.0)
        ]
        scores = self._scores([self.own, *guesses])
        return max(scores, key=scores.__getitem__)

    def _refine(self, layout: Layout, step_deg: float) -> tuple[Layout, float]:
        steps = np.linspace(-1, 1, 9).tolist()
        for reach in (1.0, 0.25):
            turns_deg = [layout.turn_deg + reach * step_deg * k for k in steps]
            scales = [layout.scale * 1.2 ** (reach * k) for k in steps]
            scores = self._scores([Layout(layout.order, turn, scale) for turn in turns_deg for scale in scales])
            layout = max(scores, key=scores.__getitem__)
        return layout, scores[layout]

    def _scores(self, layouts: list[Layout]) -> dict[Layout, float]:
        """Log-likelihoods: each moment's voice comes from one of its faces, or from someone unseen."""
        if not layouts:
            return {}
        layouts_m, totals = self._place(layouts), -TURN_COST * np.abs([layout.turn_deg for layout in layouts])
        for curves, faces in self._moments:
            claims = np.exp(SHARPNESS * (self._response.fits(curves, faces.positions_m, layouts_m) - 1))
            totals += np.log(UNSEEN_ODDS + np.where(faces.talking, LIPS_ODDS, 1.0) @ claims)
        return dict(zip(layouts, totals.tolist()))

    def _place(self, layouts: list[Layout], scaled: bool = True) -> np.ndarray:
        orders, turns_deg, scales = map(np.array, zip(*((one.order, one.turn_deg, one.scale) for one in layouts)))
        return placed(self._positions_m[orders], turns_deg, scales if scaled else 1.0)

"""Finds the order, turn and spacing of the microphones that put the most voices on faces, above all on moving lips."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from edge_avloc.errors import InputError
from edge_avloc.hearing.ears import Ears
from edge_avloc.messages import WINDOW_S
from edge_avloc.monitors.lips import TALKING, Faces, LipReader
from edge_avloc.monitors.microphones import MicrophoneMonitor
from edge_avloc.monitors.steered_response import OWN_REACH, Order, SteeredResponse, placed, rewirings
from edge_avloc.observations.heard import Itds, Wiring
from edge_avloc.pipeline import Pipeline
from edge_avloc.rig.acoustics import MicrophoneArray
from edge_avloc.rig.geometry import angles_deg
from edge_avloc.rig.settings import Microphones, Rig
from edge_avloc.runtime import models
from edge_avloc.runtime.warm_up import load_kernels
from edge_avloc.setup.file_checks import without
from edge_avloc.windows.window import Window

SCALES = np.geomspace(0.5, 2.0, 15)
MAX_MOMENTS = 400  # 48 s of speech; more adds only time
MIN_MOMENTS, MIN_SPAN_DEG = 20, 15.0
ON_FACE = 0.72  # the fit from which a voice counts as that face's
TREBLE_HZ = 4000.0
RESPACINGS = np.geomspace(0.85, 1.3, 86)
SHARPNESS = 6.0  # how fast a face's claim to a voice falls with its fit
LIPS_ODDS, UNSEEN_ODDS = 10.0, 0.1  # against a still face that fits perfectly
TURN_COST = 0.02  # a degree: of two layouts that sound alike, the less turned one is the wiring's fault
DECISIVE = 12.0  # log-likelihood; neighbouring windows are far from independent
# A spacing is corrected only beyond the fit's own error. Echoes off the floor and the ceiling cause some in free air.
# In view, a real head's delays differ from a sphere's, though at the sides they agree.
SPACING_ERROR, SPACING_ERROR_ON_HEAD = 0.08, 0.14
LARGE_RADIUS_M, FINE_TURN_DEG, COARSE_TURN_DEG = 0.06, 6, 15  # a larger array has sharper peaks
FAR_MOVE = 0.6  # of the radius: a layout is quite different if it moves some microphone so far
PLAIN_GAIN = 1.4
MIN_EXPLAINED = 0.25  # of the speech
AGAIN = "Record again, with one person who faces the camera from 1 to 2 m and walks from side to side, talking."
# Faults that cost only some moments, or that the fit may mend.
PASSING = ("dark", "corrupt_picture", "frozen", "unsynchronised_cameras", "no_depth", "clipping", "impossible_delays")
PATIENCE_S = 3.0  # with any other


class Moment(NamedTuple):
    """A window of speech with someone in view."""

    curves: np.ndarray
    faces: Faces
    sharp_curves: np.ndarray  # mostly of short waves, heard directly


class Talker(NamedTuple):
    position_m: np.ndarray
    lips_move: bool
    moment: Moment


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
    if len(microphones.channels) == 1:
        raise InputError("The rig has one microphone, so there is no layout to fit.")
    load_kernels(True, True, microphones.playback_channel is not None)  # before anyone is asked to talk
    positions_m = np.array(microphones.positions_m)
    array = MicrophoneArray(positions_m, microphones.on_head)
    response = SteeredResponse(array, OWN_REACH * SCALES[-1])
    moments = _watch(rig, microphones, response, windows)
    if len(moments) < MIN_MOMENTS:
        raise _cannot_tell(f"It has only {len(moments) * WINDOW_S:.1f} s of speech with a face in view.")
    search = LayoutSearch(response, moments, positions_m)
    layout, lead = search.best()
    talkers, before = search.talkers(layout), search.talkers(search.own)
    azimuths_deg = [angles_deg(talker.position_m)[0] for talker in talkers]
    if len(azimuths_deg) < max(MIN_MOMENTS, MIN_EXPLAINED * len(moments)):
        raise _cannot_tell("However the microphones are placed, most of the speech comes from no face in view.")
    right_deg, left_deg = np.percentile(azimuths_deg, (10, 90)).tolist()
    if left_deg - right_deg < MIN_SPAN_DEG:
        raise _cannot_tell(f"All the speech in view comes from one place, at {np.median(azimuths_deg):.0f} degrees.")
    if lead < DECISIVE or (search.is_far([layout], search.own)[0] and not _is_plainly_better(talkers, before)):
        raise _cannot_tell("Two quite different layouts of the microphones explain it about equally well.")
    if not SCALES[0] < layout.scale < SCALES[-1]:
        raise InputError("The microphones' spacing is wrong by a factor of 2 or more. Measure `positions_m` again.")
    heard_s, explained_s, before_s = (len(some) * WINDOW_S for some in (moments, azimuths_deg, before))
    return MicrophoneFit(layout, heard_s, explained_s, before_s, (right_deg, left_deg))


def _is_plainly_better(talkers: list[Talker], before: list[Talker]) -> bool:
    """Than the rig. With enough freedom, some layout always puts one more hidden voice on a silent face."""
    moving, moving_before = (sum(talker.lips_move for talker in some) for some in (talkers, before))
    explains_more = len(talkers) > PLAIN_GAIN * len(before) + MIN_MOMENTS and moving >= moving_before
    return explains_more or moving > PLAIN_GAIN * moving_before + MIN_MOMENTS / 4


def _cannot_tell(cause: str) -> InputError:
    return InputError(f"The recording cannot tell where the microphones are. {cause} {AGAIN}")


def _watch(rig: Rig, microphones: Microphones, response: SteeredResponse, windows: Iterable[Window]) -> list[Moment]:
    sight = Pipeline(without(rig, "microphones"))  # deaf, so that the wrong microphones cannot pull at the faces
    ears, monitor = Ears(microphones, *models.find(models.SPEECH)), MicrophoneMonitor(microphones, has_camera=False)
    everyone = tuple(range(len(microphones.channels)))
    moments, lips, faulty_s = [], LipReader(), 0.0
    assert sight.monitors.camera
    for window in windows:
        sight.step(window)
        if not window.sound:
            continue
        monitor.check(window.sound)
        audible = sight.robot.is_audible(window.end_t)
        heard = ears.listen(window.sound, window.missed_sound, Wiring(everyone, everyone), audible)
        monitor.compare(heard, None, audible)
        faults = sight.monitors.camera.faults | monitor.faults
        grave = [text for code, text in faults.items() if code not in PASSING]
        faulty_s = faulty_s + WINDOW_S if grave else 0.0
        if faulty_s > PATIENCE_S:
            raise InputError(f"{grave[0]} Then calibrate the microphones again.")
        if not heard or audible or grave:
            continue
        faces = lips.read(sight.seen, heard.speech.is_open)
        if faces and (curves := response.curves(heard.itds)) is not None:
            moments.append(Moment(curves, faces, response.summed(_sharpened(heard.itds))))
        if len(moments) == MAX_MOMENTS:
            break
    return moments


def _sharpened(itds: Itds) -> Itds:
    """A room's echoes come from all sides, and their long waves reach nearby microphones almost in step. That draws
    every delay towards zero, as if the microphones were a tenth closer together. Short waves' echoes only add noise."""
    return itds._replace(reliability=(itds.reliability / (itds.period_s * TREBLE_HZ)) ** 4)


class LayoutSearch:
    """A coarse grid over every turn and spacing, for each order of the channels, and then a fine one."""

    def __init__(self, response: SteeredResponse, moments: list[Moment], positions_m: np.ndarray) -> None:
        self._response, self._moments, self._positions_m = response, moments, positions_m
        self._radius_m = np.linalg.norm(positions_m - positions_m.mean(axis=0), axis=1).max()
        self.own = Layout(tuple(range(len(positions_m))))

    def best(self) -> tuple[Layout, float]:
        """The likeliest layout, and its lead over the best one that is quite different."""
        is_large = self._radius_m > LARGE_RADIUS_M
        step_deg, scales = (FINE_TURN_DEG, SCALES) if is_large else (COARSE_TURN_DEG, SCALES[1::3])
        turns_deg = np.arange(-180.0, 180, step_deg)
        tried: dict[Layout, float] = {}
        layout, origin = self._first_guess(), None
        while layout.order != origin:  # many microphones have too many orders, so climb from swap to swap
            origin = layout.order
            orders = {tuple(order) for order in np.array(origin)[rewirings(len(origin))].tolist()}
            fresh = sorted(orders - {layout.order for layout in tried})
            tried |= self._scores([Layout(o, turn, scale) for o in fresh for turn in turns_deg for scale in scales])
            layout = max(tried, key=tried.__getitem__)
        best, score = self._refine(layout, step_deg)
        rivals = itertools.compress(tried, self.is_far(list(tried), best))
        lead = score - self._refine(max(rivals, key=tried.__getitem__), step_deg / 4)[1]
        return self._plainest(self._respace(best)), lead

    def talkers(self, layout: Layout) -> list[Talker]:
        """One for each moment in which the layout puts the voice on a face."""
        layouts_m, talkers = self._place([layout]), []
        for moment in self._moments:
            faces = moment.faces
            fits = self._response.fits(moment.curves, faces.positions_m, layouts_m)[:, 0]
            if fits[face := fits.argmax()] > ON_FACE:
                talkers.append(Talker(faces.positions_m[face], faces.lips[face] > TALKING, moment))
        return talkers

    def is_far(self, layouts: list[Layout], other: Layout) -> np.ndarray:
        """Whether each is quite different from the `other`, apart from its spacing."""
        moves_m = np.linalg.norm(self._place(layouts, False) - self._place([other], False), axis=2)
        return moves_m.max(axis=1) > FAR_MOVE * self._radius_m

    def _respace(self, layout: Layout) -> Layout:
        """The spacing once more, without the echoes' pull, now that it is known whose each voice is."""
        layouts = [replace(layout, scale=layout.scale * factor) for factor in RESPACINGS.tolist()]
        layouts_m, fits = self._place(layouts), np.zeros(len(layouts))
        for talker in self.talkers(layout):
            fits += self._response.fits(talker.moment.sharp_curves, talker.position_m[None], layouts_m)[0]
        return layouts[fits.argmax()]

    def _plainest(self, layout: Layout) -> Layout:
        """What the recording does not clearly call for stays as the user measured it."""
        if abs(np.log(layout.scale)) < (SPACING_ERROR_ON_HEAD if self._response.array.on_head else SPACING_ERROR):
            layout = replace(layout, scale=1.0)
        scores = self._scores([replace(layout, turn_deg=0.0), layout])
        return next(plain for plain, score in scores.items() if score > scores[layout] - DECISIVE / 2)

    def _first_guess(self) -> Layout:
        """A climb from the rig's order can end on a lesser peak if the true one is far from it."""
        lone = [
            (curves, talkers_m[0])
            for curves, faces, _ in self._moments
            if len(talkers_m := faces.positions_m[(faces.lips > TALKING) | (len(faces.lips) == 1)]) == 1
        ]
        guesses = [
            Layout(self._response.likeliest_order(lone, placed(self._positions_m, turn_deg), self.own.order), turn_deg)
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
        for curves, faces, _ in self._moments:
            claims = np.exp(SHARPNESS * (self._response.fits(curves, faces.positions_m, layouts_m) - 1))
            totals += np.log(UNSEEN_ODDS + np.where(faces.lips > TALKING, LIPS_ODDS, 1.0) @ claims)
        return dict(zip(layouts, totals.tolist()))

    def _place(self, layouts: list[Layout], scaled: bool = True) -> np.ndarray:
        orders, turns_deg, scales = map(np.array, zip(*((one.order, one.turn_deg, one.scale) for one in layouts)))
        return placed(self._positions_m[orders], turns_deg, scales if scaled else 1.0)

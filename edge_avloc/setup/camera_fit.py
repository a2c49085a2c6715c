"""Fits one camera or two to views of a chessboard, drops the views that disagree, and refuses a bad result."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from edge_avloc.errors import InputError
from edge_avloc.rig.calibration import Calibration, Lens, Size
from edge_avloc.rig.calibration.checks import METRES, check_geometry
from edge_avloc.setup.chessboard import Board, BoardView

MIN_VIEWS = 5
MAX_VIEWS = 30  # the fit's time grows with the cube of their number, and more add little
MIN_TILT_DEG = 15  # parallel boards leave the focal length unknown
OUTLIER_RATIO = 3.0  # to the median view's error
FINE_PX = 0.3  # a view this good is never an outlier
AS_GOOD = 1.15  # ratio of errors within which the plainer lens model wins
FIT_UNTIL = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 50, 1e-7)
FIRST_GUESSES = ((0.65, (-0.35, 0.12)), (1.0, (0.0, 0.0)))  # focal length in picture widths, and k1, k2
RETAKE = "Take the pictures again, with a flat board held still at many tilts"


@dataclass(frozen=True)
class CameraFit:
    calibration: Calibration
    views: list[BoardView]
    errors_px: np.ndarray  # RMS of each view
    normals: np.ndarray  # of the board in each view
    dropped: tuple[BoardView, ...] = ()  # for disagreeing with the rest

    @property
    def rms_px(self) -> float:
        return float(np.sqrt(np.mean(self.errors_px**2)))

    @property
    def covered_px2(self) -> float:
        """The area of the first picture within which corners were seen. Beyond it the lens is extrapolated."""
        return cv2.contourArea(cv2.convexHull(np.concatenate([view.corners_px[0] for view in self.views])))

    @property
    def tilt_deg(self) -> float:
        return float(np.degrees(np.arccos(min(1, np.abs(self.normals @ self.normals.T).min()))))


def fit_cameras(board: Board, views: list[BoardView], size: Size, rotation_deg: int = 0) -> CameraFit:
    if len(views) < MIN_VIEWS:
        raise InputError(
            f"The {board} board is whole in only {len(views)} views, and {MIN_VIEWS} are needed. "
            "Check --board, and take 15 or more in which each lens sees all of it."
        )
    views = [views[index] for index in np.linspace(0, len(views) - 1, min(len(views), MAX_VIEWS)).astype(int)]
    try:
        fit = _best_model(board, views, size)
        while fit.errors_px.max() > max(FINE_PX, OUTLIER_RATIO * np.median(fit.errors_px)):
            limit_px = max(FINE_PX, OUTLIER_RATIO * np.median(fit.errors_px), fit.errors_px.max() / 2)
            kept = [view for view, error_px in zip(fit.views, fit.errors_px) if error_px <= limit_px]
            if len(kept) < max(MIN_VIEWS, len(views) / 2):
                break
            fit = _best_model(board, kept, size)
    except cv2.error:
        raise InputError(f"No camera fits these views of the board. {RETAKE}.") from None
    _judge(fit, size, rotation_deg)
    return replace(fit, dropped=tuple(view for view in views if view not in fit.views))


def _judge(fit: CameraFit, size: Size, rotation_deg: int) -> None:
    limit_px = max(1.0, size[0] / 1280)
    if not fit.rms_px <= limit_px:
        raise InputError(
            f"The calibration errs by {fit.rms_px:.1f} px RMS, over the limit of {limit_px:.1f}. Check --board"
            f"{', and that both pictures of a pair are of one moment' if fit.calibration.second else ''}. {RETAKE}."
        )
    if fit.tilt_deg < MIN_TILT_DEG:
        raise InputError(
            f"The board's tilt varies by only {fit.tilt_deg:.0f} degrees, which leaves the focal length unknown. "
            "Add views with the board tilted some 30 degrees each way."
        )
    if fit.calibration.second and not METRES[0] <= fit.calibration.baseline_m <= METRES[1]:
        raise InputError(
            f"The cameras come out {fit.calibration.baseline_m * 1000:.1f} mm apart, which is implausible. "
            "Check --square-mm, and that the pictures come from two cameras."
        )
    try:
        check_geometry(fit.calibration, rotation_deg)
    except ValueError as error:
        raise InputError(f"The calibration {error}.") from None


def _best_model(board: Board, views: list[BoardView], size: Size) -> CameraFit:
    """Of the lens models that fit about as well as the best, the first that holds over the whole picture."""
    fits = [_pinhole(board, views, size, flags) for flags in (0, cv2.CALIB_FIX_K3)]
    with contextlib.suppress(cv2.error):  # it gives up on views that do not suit it
        fits.append(_fisheye(board, views, size))
    fits = [fit for fit in fits if np.isfinite(fit.rms_px)] or fits[:1]
    best_px = min(fit.rms_px for fit in fits)
    good = [fit for fit in fits if not fit.rms_px > AS_GOOD * best_px]
    return next((fit for fit in good if all(_covers(lens, size) for lens in fit.calibration.lenses)), good[0])


def _covers(lens: Lens, size: Size) -> bool:
    """Whether rays reach the picture's edges. A polynomial fitted to the middle can fold back before them."""
    angles = np.radians(np.arange(1.0, 89))
    rays = np.stack([np.sin(angles), 0 * angles, np.cos(angles)], axis=1)
    reach_px = lens.project(rays)[:, 0] - lens.matrix[0, 2]
    rising = np.logical_and.accumulate(np.diff(reach_px, prepend=0) > 0)
    return bool((reach_px[rising] > np.hypot(*size) / 2).any())


def guessed_matrix(size: Size, focal_widths: float) -> np.ndarray:
    focal_px = focal_widths * size[0]
    return np.array([[focal_px, 0, size[0] / 2], [0, focal_px, size[1] / 2], [0, 0, 1]])


def _pinhole(board: Board, views: list[BoardView], size: Size, flags: int) -> CameraFit:
    flags |= cv2.CALIB_USE_INTRINSIC_GUESS  # OpenCV's own guess ignores distortion, and goes astray on wide lenses
    points = [board.corners_m] * len(views)
    seen = list(zip(*(view.corners_px for view in views)))  # by camera

    def alone(corners: Sequence[np.ndarray]) -> tuple:
        """The camera matrix, the distortion, and the board's turn and shift in each view."""
        guesses = ((guessed_matrix(size, widths), np.array([*radial, 0, 0, 0])) for widths, radial in FIRST_GUESSES)
        tries = (cv2.calibrateCamera(points, corners, size, *guess, flags=flags) for guess in guesses)
        return min(tries, key=lambda found: found[0])[1:]

    if len(seen) == 1:
        matrix, terms, turns, shifts = alone(seen[0])
        return _measured(Calibration.single(Lens(matrix, terms.ravel()), size), board, views, zip(turns, shifts))

    (k1, d1, *_), (k2, d2, *_) = map(alone, seen)
    _, k1, d1, k2, d2, rotation, translation, _, _, turns, shifts, _ = cv2.stereoCalibrateExtended(
        points, seen[0], seen[1], k1, d1, k2, d2, size, np.eye(3), np.zeros(3),
        flags=flags, criteria=FIT_UNTIL,
    )  # fmt: skip
    calibration = Calibration(Lens(k1, d1.ravel()), Lens(k2, d2.ravel()), rotation, translation.ravel(), size)
    return _measured(calibration, board, views, zip(turns, shifts))


def _fisheye(board: Board, views: list[BoardView], size: Size) -> CameraFit:
    fisheye = cv2.fisheye
    flags = fisheye.CALIB_USE_INTRINSIC_GUESS | fisheye.CALIB_RECOMPUTE_EXTRINSIC | fisheye.CALIB_FIX_SKEW
    flags |= fisheye.CALIB_FIX_K3 | fisheye.CALIB_FIX_K4
    points = [board.corners_m[None].astype(float)] * len(views)
    seen = list(zip(*(view.corners_px[:, None].astype(float) for view in views)))
    if len(seen) == 1:
        _, matrix, terms, turns, shifts = fisheye.calibrate(
            points, seen[0], size, guessed_matrix(size, 0.5), np.zeros(4), flags=flags, criteria=FIT_UNTIL
        )
        lens = Lens(matrix, terms.ravel(), fisheye=True)
        return _measured(Calibration.single(lens, size), board, views, zip(turns, shifts))
    _, k1, d1, k2, d2, rotation, translation, turns, shifts = fisheye.stereoCalibrate(
        points, seen[0], seen[1], guessed_matrix(size, 0.5), np.zeros(4), guessed_matrix(size, 0.5), np.zeros(4), size,
        flags=flags, criteria=FIT_UNTIL,
    )  # fmt: skip
    lenses = Lens(k1, d1.ravel(), fisheye=True), Lens(k2, d2.ravel(), fisheye=True)
    return _measured(Calibration(*lenses, rotation, translation.ravel(), size), board, views, zip(turns, shifts))


def _measured(
    cameras: Calibration, board: Board, views: list[BoardView], poses: Iterable[tuple[np.ndarray, np.ndarray]]
) -> CameraFit:
    errors_px, normals = [], []
    for view, (turn, shift) in zip(views, poses):
        axes = cv2.Rodrigues(turn)[0]
        misses = cameras.project(board.corners_m @ axes.T + shift.ravel()) - view.corners_px
        errors_px.append(np.sqrt(np.mean(np.sum(misses**2, axis=2))))
        normals.append(axes[:, 2])
    return CameraFit(cameras, views, np.array(errors_px), np.array(normals))

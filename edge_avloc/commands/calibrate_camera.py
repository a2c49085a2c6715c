"""`edge-avloc calibrate camera`: a stereo calibration from a chessboard, live or from saved pictures."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
from rich.console import Console
from rich.live import Live
from rich.progress import track

from edge_avloc.errors import InputError
from edge_avloc.messages import WINDOW_S
from edge_avloc.rig.calibration import Size, opencv_yaml
from edge_avloc.rig.settings import load_rig
from edge_avloc.service.signals import until_stopped
from edge_avloc.service.tap import live_windows
from edge_avloc.setup.chessboard import Board, BoardView
from edge_avloc.setup.coverage import Coverage
from edge_avloc.setup.output import require_new_file
from edge_avloc.setup.picture_pairs import PicturePairs
from edge_avloc.setup.stereo_fit import CameraFit, fit_cameras
from edge_avloc.windows.window import Window

CAMERA_PATIENCE_S = 4.0
WELL_COVERED = 0.5


def main(images: Path | None, board: str, square_mm: float, out: Path, rig_path: Path | None, single: bool) -> None:
    chessboard = Board.parse(board, square_mm)
    require_new_file(out)
    views, size = _from_folder(chessboard, images) if images else _live(chessboard, rig_path)
    fit = fit_cameras(chessboard, views, size)
    with out.open("x") as file:
        file.write(opencv_yaml(fit.calibration))
    print(_report(fit, size))
    print(f"Wrote {out}. Name it as `calibration` under [camera] in the rig.")


def _from_folder(board: Board, folder: Path) -> tuple[list[BoardView], Size]:
    pairs, console = PicturePairs(folder), Console(stderr=True)
    views: list[BoardView] = []
    unseen: list[str] = []
    for name, pictures in track(
        pairs, "Finding the board", console=console, transient=True, disable=not console.is_terminal
    ):
        if view := board.view(name, pictures):
            views.append(view)
            continue
        smaller = replace(board, columns=board.columns - 1, rows=board.rows - 1)
        if not views and len(unseen) == 2 and min(smaller.columns, smaller.rows) > 2 and smaller.view(name, pictures):
            raise InputError(f"{name} shows {smaller} inner corners. Count corners, not squares: --board {smaller}.")
        unseen.append(f"{name}: the whole board is not in both pictures")
    if not pairs.size:
        raise InputError(f"No picture in {folder} can be read. Copy or take them again.")
    if not views:
        raise InputError(
            f"No pair in {folder} shows a whole {board} board to both cameras. Check --board, which counts inner "
            "corners, and that the pictures are left* and right* pairs or side by side."
        )
    for reason in (*pairs.skipped, *unseen):
        print(f"Skipped {reason}.")
    return views, pairs.size


def _live(board: Board, rig_path: Path | None) -> tuple[list[BoardView], Size]:
    rig = msgspec.structs.replace(load_rig(rig_path), microphones=None)
    if not rig.camera:
        raise InputError(f"{rig.path} has no [camera]. Add it, or calibrate from pictures with --images.")
    coverage, console, shown = Coverage(board), Console(), ""
    print("Face the cameras and show them the board. Ctrl-C ends with the views so far.", flush=True)
    with live_windows(rig, newest=True) as windows, Live(console=console, auto_refresh=False, transient=True) as live:
        for pictures in _pictures(tapped.window for tapped in until_stopped(windows)):
            size = pictures[0].shape[1], pictures[0].shape[0]
            coverage.offer(board.view(f"view {len(coverage.views) + 1}", pictures), size)
            if coverage.complete:
                break
            if coverage.advice != shown:
                shown = coverage.advice
                if console.is_terminal:
                    live.update(shown, refresh=True)
                else:
                    print(shown, flush=True)
    return coverage.views, coverage.size


def _pictures(windows: Iterable[Window]) -> Iterator[list[np.ndarray]]:
    """Both cameras' newest pictures, for as long as they deliver."""
    empty = 0
    for window in windows:
        if window.frames and (pictures := window.frames[-1].grey()):
            empty = 0
            yield pictures
        elif (empty := empty + 1) * WINDOW_S > CAMERA_PATIENCE_S:
            raise InputError(window.camera_lost or "The camera's pictures are corrupt. Check its cable.")


def _report(fit: CameraFit, size: Size) -> str:
    cameras = fit.calibration
    lines = [f"Dropped {view.name}: it disagrees with the other views." for view in fit.dropped]
    lines += [
        f"Error: {fit.rms_px:.2f} px RMS over {len(fit.views)} views.",
        f"Baseline: {cameras.baseline_m * 1000:.1f} mm. If a ruler disagrees, check --square-mm.",
        f"Focal length: {cameras.first.matrix[0, 0]:.0f} px, {'fisheye' if cameras.first.fisheye else 'pinhole'} lens.",
    ]
    if (covered := fit.covered_px2 / (size[0] * size[1])) < WELL_COVERED:
        lines.append(f"The board covered {covered:.0%} of the picture. Add views near its edges for good ranges there.")
    if cameras.translation_m[0] > 0:
        lines.append("The first picture comes from the camera on the right. That is fine if it stays so.")
    return "\n".join(lines)

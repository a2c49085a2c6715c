"""`edge-avloc calibrate camera`: one camera or a stereo pair, from a chessboard, live or from saved pictures."""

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
from edge_avloc.rig.settings import Rig, load_rig
from edge_avloc.service.signals import until_stopped
from edge_avloc.service.tap import live_windows
from edge_avloc.setup.board_pictures import BoardPictures
from edge_avloc.setup.camera_fit import CameraFit, fit_cameras
from edge_avloc.setup.chessboard import Board, BoardView
from edge_avloc.setup.coverage import Coverage
from edge_avloc.setup.output import require_new_file
from edge_avloc.windows.window import Window

CAMERA_PATIENCE_S = 4.0
WELL_COVERED = 0.5


def main(images: Path | None, board: str, square_mm: float, out: Path, rig_path: Path | None, single: bool) -> None:
    chessboard = Board.parse(board, square_mm)
    require_new_file(out)
    camera = load_rig(rig_path).camera if rig_path or not images else None
    if images:
        views, size = _from_folder(chessboard, images, 1 if single else camera.lenses if camera else 2)
    else:
        views, size = _live(chessboard, load_rig(rig_path), single)
    fit = fit_cameras(chessboard, views, size, camera.rotation_deg if camera else 0)
    with out.open("x") as file:
        file.write(opencv_yaml(fit.calibration))
    print(_report(fit, size))
    instead = "" if fit.calibration.second else ", in place of any `fov_deg`"
    print(f"Wrote {out}. Name it as `calibration` under [camera] in the rig{instead}.")


def _from_folder(board: Board, folder: Path, lenses: int) -> tuple[list[BoardView], Size]:
    saved, console = BoardPictures(folder, lenses), Console(stderr=True)
    views: list[BoardView] = []
    unseen: list[str] = []
    for name, pictures in track(
        saved, "Finding the board", console=console, transient=True, disable=not console.is_terminal
    ):
        if view := board.view(name, pictures):
            views.append(view)
            continue
        smaller = replace(board, columns=board.columns - 1, rows=board.rows - 1)
        if not views and len(unseen) == 2 and min(smaller.columns, smaller.rows) > 2 and smaller.view(name, pictures):
            raise InputError(f"{name} shows {smaller} inner corners. Count corners, not squares: --board {smaller}.")
        unseen.append(f"{name}: the whole board is not in {'both pictures' if lenses == 2 else 'the picture'}")
    if not saved.size:
        raise InputError(f"No picture in {folder} can be read. Copy or take them again.")
    if not views and lenses == 1:
        raise InputError(f"No picture in {folder} shows a whole {board} board. Check --board: it counts inner corners.")
    if not views:
        raise InputError(
            f"No pair in {folder} shows a whole {board} board to both cameras. Check --board, which counts inner "
            "corners, and that the pictures are left* and right* pairs or side by side. For one camera, add --single."
        )
    for reason in (*saved.skipped, *unseen):
        print(f"Skipped {reason}.")
    return views, saved.size


def _live(board: Board, rig: Rig, single: bool) -> tuple[list[BoardView], Size]:
    rig = msgspec.structs.replace(rig, microphones=None)
    if not rig.camera:
        raise InputError(f"{rig.path} has no [camera]. Add it, or calibrate from pictures with --images.")
    if single and rig.camera.kind == "stereo":
        raise InputError(f'{rig.path} has a stereo camera. Leave --single out, or add kind = "single" under [camera].')
    coverage, console, shown = Coverage(board, rig.camera.rotation_deg), Console(), ""
    print("Face the head and show it the board. Ctrl-C ends with the views so far.", flush=True)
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
    """Each lens's newest picture, for as long as the camera delivers."""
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
    lines.append(f"Error: {fit.rms_px:.2f} px RMS over {len(fit.views)} views.")
    if cameras.second:
        lines.append(f"Baseline: {cameras.baseline_m * 1000:.1f} mm. If a ruler disagrees, check --square-mm.")
    model = "fisheye" if cameras.first.fisheye else "pinhole"
    lines.append(f"Focal length: {cameras.first.matrix[0, 0]:.0f} px, {model} lens.")
    if (covered := fit.covered_px2 / (size[0] * size[1])) < WELL_COVERED:
        lines.append(f"The board covered {covered:.0%} of the picture. Add views near its edges for good ranges there.")
    if cameras.translation_m[0] > cameras.baseline_m / 2:
        lines.append("The first picture comes from the camera on the right. That is fine if it stays so.")
    return "\n".join(lines)

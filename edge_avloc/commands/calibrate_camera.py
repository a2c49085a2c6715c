"""`edge-avloc calibrate camera`: a stereo calibration from a chessboard, live or from saved pictures."""

import os
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.progress import track

from edge_avloc.errors import InputError
from edge_avloc.rig.calibration import Size, opencv_yaml
from edge_avloc.setup.chessboard import Board, View
from edge_avloc.setup.picture_pairs import PicturePairs
from edge_avloc.setup.stereo_fit import Fit, fit_cameras


def main(images: Path | None, board: str, square_mm: float, out: Path, rig_path: Path | None) -> None:
    chessboard = Board.parse(board, square_mm)
    if os.path.lexists(out):
        raise InputError(f"{out} already exists. Move it away, or choose another --out.")
    if not out.parent.is_dir() or not os.access(out.parent, os.W_OK):
        raise InputError(f"Cannot write in the folder {out.parent}. Create it, or choose another --out.")
    views, size = _from_folder(chessboard, images) if images else _live(chessboard, rig_path)
    fit = fit_cameras(chessboard, views, size)
    with out.open("x") as file:
        file.write(opencv_yaml(fit.calibration))
    print(_report(fit))
    print(f"Wrote {out}. Name it as `calibration` under [camera] in the rig.")


def _from_folder(board: Board, folder: Path) -> tuple[list[View], Size]:
    pairs, console = PicturePairs(folder), Console(stderr=True)
    views: list[View] = []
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


def _live(board: Board, rig_path: Path | None) -> tuple[list[View], Size]:
    raise InputError("Give --images.")


def _report(fit: Fit) -> str:
    cameras = fit.calibration
    lines = [f"Dropped {view.name}: it disagrees with the other views." for view in fit.dropped]
    lines += [
        f"Error: {fit.rms_px:.2f} px RMS over {len(fit.views)} views.",
        f"Baseline: {cameras.baseline_m * 1000:.1f} mm. If a ruler disagrees, check --square-mm.",
        f"Focal length: {cameras.first.matrix[0, 0]:.0f} px, {'fisheye' if cameras.first.fisheye else 'pinhole'} lens.",
    ]
    if cameras.translation_m[0] > 0:
        lines.append("The first picture comes from the camera on the right. That is fine if it stays so.")
    return "\n".join(lines)

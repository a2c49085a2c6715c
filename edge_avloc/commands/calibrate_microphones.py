"""`edge-avloc calibrate microphones`: fit the microphones to the camera, and write the corrected rig."""

import itertools
import math
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from edge_avloc.capture.recording import Recording
from edge_avloc.errors import InputError
from edge_avloc.messages import WINDOW_S
from edge_avloc.monitors.steered_response import placed
from edge_avloc.rig.rewrite import with_microphones
from edge_avloc.rig.settings import Rig, load_rig
from edge_avloc.service.tap import live_windows
from edge_avloc.setup.microphone_fit import MicrophoneFit, fit_microphones
from edge_avloc.setup.output import require_new_file
from edge_avloc.setup.progress import with_progress
from edge_avloc.windows.window import Window

LIVE_S = 20.0
PATIENCE_S = 4.0  # for a device to deliver


def main(recording: Path | None, rig_path: Path | None, out: Path) -> None:
    require_new_file(out)
    source = Recording(recording, rig_path) if recording else None
    rig = source.rig if source else load_rig(rig_path)
    if not rig.camera or not rig.microphones:
        missing = "microphones" if rig.camera else "camera"
        raise InputError(f"{rig.path} has no [{missing}], and this fits the microphones to the camera. Add it.")
    with closing(with_progress(source or _live(rig), "Listening", source.duration_s if source else LIVE_S)) as windows:
        fit = fit_microphones(rig, rig.microphones, windows)

    layout, old_channels, old_m = fit.layout, rig.microphones.channels, np.array(rig.microphones.positions_m)
    channels = [old_channels[m] for m in np.argsort(layout.order)]
    is_moved = (layout.turn_deg, layout.scale) != (0, 1)
    positions_m = placed(old_m, layout.turn_deg, layout.scale).round(4) + 0.0 if is_moved else old_m
    text = with_microphones(rig, channels, positions_m.tolist(), out.parent)
    with out.open("x", encoding="utf-8") as file:
        file.write(text)
    print(_report(fit, old_channels, channels, math.dist(*old_m[:2])))
    print(f"Wrote {out}. Use it with --rig, or in place of {rig.path}.")


def _live(rig: Rig) -> Iterator[Window]:
    print(f"For {LIVE_S:.0f} s, face the camera from 1 to 2 m, and walk from side to side, talking.", flush=True)
    lost_s = 0.0
    with live_windows(rig) as live:
        for tapped in itertools.islice(live, round(LIVE_S / WINDOW_S)):
            cause = tapped.window.camera_lost or tapped.window.microphones_lost
            lost_s = lost_s + WINDOW_S if cause else 0.0
            if lost_s > PATIENCE_S:
                raise InputError(cause)
            yield tapped.window


def _report(fit: MicrophoneFit, old_channels: list[int], channels: list[int], spacing_m: float) -> str:
    turn_deg, scale = fit.layout.turn_deg, fit.layout.scale
    lines = []
    if channels != old_channels:
        fault = "swapped" if len(channels) == 2 else "rotated or out of order"
        lines.append(f"The channels were {fault}: {old_channels} is now {channels}.")
    if scale != 1:
        lines.append(f"The spacing is {spacing_m * scale * 1000:.0f} mm, not {spacing_m * 1000:.0f} mm.")
    if turn_deg:
        side = "left" if turn_deg > 0 else "right"
        lines.append(f"The microphones are turned {abs(turn_deg):.1f} degrees to the {side}.")
    return "\n".join(
        [
            *(lines or ["The microphones already fit the camera."]),
            f"Of {fit.heard_s:.1f} s of speech, {fit.explained_s:.1f} s now come from a face (before: "
            f"{fit.explained_before_s:.1f} s), between {round(fit.span_deg[0])} and {round(fit.span_deg[1])} degrees.",
        ]
    )

"""`edge-avloc try`: this computer's webcam and microphone, with no rig and no calibration."""

import logging
import socket
from pathlib import Path
from typing import Any

from edge_avloc.capture.camera_v4l2 import list_cameras
from edge_avloc.capture.live import device_errors
from edge_avloc.commands.run import serve
from edge_avloc.errors import InputError
from edge_avloc.messages import CONTROL_ENDPOINT, PUBLISH_ENDPOINT
from edge_avloc.rig.settings import USUAL_FOV_DEG, Rig, rig_from_tables
from edge_avloc.viewer.server import serving

log = logging.getLogger(__name__)
NO_CAMERA = "With no camera, try `edge-avloc replay VIDEO --video out.mp4` on any video, or `edge-avloc demo`."


def main(camera: str | None, microphone: str | None, fov_deg: float | None, port: int) -> None:
    rig = _working_rig(camera or _first_camera(), microphone, USUAL_FOV_DEG if fov_deg is None else fov_deg)
    with serving(rig.network, port) as address:
        print(f"Open {address} in a browser; Ctrl-C stops.", flush=True)
        serve(rig)


def _first_camera() -> str:
    if not (cameras := list_cameras()):
        raise InputError(f"No camera was found. Plug in a webcam, or name one with --camera. {NO_CAMERA}")
    if len(cameras) > 1:
        log.info(f"Using {cameras[0]}. For another, give --camera one of {', '.join(map(str, cameras[1:]))}.")
    return str(cameras[0])


def _working_rig(camera: str, microphone: str | None, fov_deg: float) -> Rig:
    """Without microphones if they deliver nothing, since faces alone are still worth seeing."""
    tables: dict[str, Any] = {
        "camera": {"kind": "single", "device": camera, "fov_deg": fov_deg},
        "microphones": {"positions_m": [[0, 0, 0]], "device": microphone},
        "network": {"publish": _free(PUBLISH_ENDPOINT), "control": _free(CONTROL_ENDPOINT)},
    }
    for error in device_errors(rig_from_tables(tables, Path("try"))):
        if error.sense == "camera":
            raise InputError(f"{str(error).replace('`device`', '--camera')} {NO_CAMERA}")
        cause = str(error).replace("`device`", "--microphone")
        log.warning(f"Going on without sound, so nobody is found to speak. {cause} Then start again.")
        del tables["microphones"]
    return rig_from_tables(tables, Path("try"))


def _free(endpoint: str) -> str:
    """The usual one, where a plain `Client()` looks, unless another program has it."""
    host, _, port = endpoint.removeprefix("tcp://").rpartition(":")
    try:
        probe = socket.create_server((host, int(port)))
    except OSError:
        probe = socket.create_server((host, 0))
    with probe:
        return f"tcp://{host}:{probe.getsockname()[1]}"

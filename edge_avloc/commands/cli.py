"""The command line. Each command's module is imported only when it runs, so that `--help` is instant."""

import argparse
import importlib
import logging
import os
import sys
from pathlib import Path

from edge_avloc.errors import InputError
from edge_avloc.messages import PUBLISH_ENDPOINT

INSTALLED_RIG = "/etc/edge-avloc/rig.toml"
RECORDED_RIG = f"a recording's own, else {INSTALLED_RIG}"
SERVICE_RIG = f"that of the running service, else {INSTALLED_RIG}"
VIEW_PORT = 5572


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="edge-avloc", description="Who is where, and who is speaking.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, *, rig: str = "", group: str = "") -> argparse.ArgumentParser:
        """`rig` says which is the default, if the command takes one."""
        sub = (calibrations if group else commands).add_parser(name, help=summary, description=summary)
        sub.set_defaults(module=f"{group}_{name}" if group else name)
        if rig:
            sub.add_argument("--rig", dest="rig_path", type=Path, metavar="FILE", help=f"default: {rig}")
        return sub

    sub = command("demo", "play a built-in scene; needs no device")
    sub.add_argument("--fast", action="store_true", help="do not wait for real time")

    sub = command("try", "run on this computer's webcam and microphone, and serve the view; needs no files")
    sub.set_defaults(module="try_out")
    sub.add_argument("--camera", metavar="DEVICE", help="such as /dev/video2; default: the first")
    sub.add_argument("--microphone", metavar="NAME", help="part of a name that `init` lists; default: the system's")
    sub.add_argument("--fov-deg", type=float, metavar="N", help="the angle across the picture; default: 70")
    sub.add_argument("--port", type=int, default=VIEW_PORT, metavar="N", help="of the view; default: %(default)s")

    sub = command(
        "replay", "run a video or a recording", rig="a recording's own; for a video, one camera and microphone"
    )
    sub.add_argument("recording", type=Path, help="a video file, or a recording's folder")
    sub.add_argument("--jsonl", type=Path, metavar="FILE", help="write the messages, one a line")
    sub.add_argument("--turns", type=Path, metavar="FILE", help="write who spoke when: .rttm or .csv")
    sub.add_argument("--voices", type=Path, metavar="FOLDER", help="write each utterance as a WAV file")
    sub.add_argument("--publish", action="store_true", help="serve the messages over ZeroMQ at real speed")
    sub.add_argument(
        "--video", type=Path, metavar="FILE", help="write the figure and the sound: .mp4, .webm, .mkv or .avi"
    )
    sub.add_argument("--from", dest="from_s", type=float, metavar="SECONDS", help="where that video starts")
    sub.add_argument("--to", dest="to_s", type=float, metavar="SECONDS", help="where it ends")

    command("run", "the live service", rig=INSTALLED_RIG)

    sub = command("record", "save what the devices and the control socket deliver", rig=SERVICE_RIG)
    sub.add_argument("folder", type=Path)
    sub.add_argument("--seconds", type=float, metavar="N", help="default: until Ctrl-C")
    sub.add_argument("--last", dest="last_s", type=float, metavar="SECONDS", help="save what has just happened")

    sub = command("listen", "show the live messages")
    sub.add_argument("endpoint", nargs="?", default=PUBLISH_ENDPOINT, help="default: %(default)s")
    sub.add_argument("--json", dest="as_json", action="store_true", help="print each message as a line of JSON")

    sub = command("view", "serve the live picture as a web page", rig=SERVICE_RIG)
    sub.add_argument("--port", type=int, default=VIEW_PORT, metavar="N", help="default: %(default)s")
    sub.add_argument("--host", default="127.0.0.1", metavar="ADDRESS", help="where to listen; default: %(default)s")

    sub = command("init", "list presets and devices, or write a rig.toml")
    sub.add_argument("preset", nargs="?")
    sub.add_argument("--out", type=Path, default=Path("rig.toml"), metavar="FILE", help="default: %(default)s")

    sub = command("doctor", "check the files, then the devices or a recording", rig=RECORDED_RIG)
    sub.add_argument("recording", type=Path, nargs="?")
    sub.add_argument("--files-only", action="store_true", help="check only the rig and its calibration")
    sub.add_argument("--json", dest="as_json", action="store_true", help="print the findings as JSON")

    calibrations = commands.add_parser("calibrate", help="calibrate the camera or the microphones").add_subparsers(
        required=True, metavar="PART"
    )
    sub = command("camera", "calibrate from a chessboard, live or from pictures", rig=INSTALLED_RIG, group="calibrate")
    sub.add_argument("--images", type=Path, metavar="FOLDER", help="left* and right* pairs, or side-by-side pictures")
    sub.add_argument("--single", action="store_true", help="the pictures are one camera's; default: as the rig says")
    sub.add_argument("--board", required=True, metavar="9x6", help="inner corners, across and down")
    sub.add_argument("--square-mm", type=float, required=True, metavar="MM", help="the side of one square")
    sub.add_argument("--out", type=Path, required=True, metavar="FILE")

    sub = command(
        "microphones", "fit the microphones to one person who walks and talks", rig=RECORDED_RIG, group="calibrate"
    )
    sub.add_argument("recording", type=Path, nargs="?", help="default: listen live for 20 s")
    sub.add_argument("--out", type=Path, required=True, metavar="FILE", help="the corrected rig")

    sub = command("ros", "the ROS 2 node")
    sub.add_argument("--ros-args", nargs=argparse.REMAINDER, default=[], help="parameters and remappings, for ROS")

    command("models", "download the two models ahead of time")
    return parser


def main() -> None:
    options = vars(build_parser().parse_args())
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    # Read when the libraries load. The matrices here are tiny, and OpenCV's complaints become our own messages.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    try:
        sys.exit(importlib.import_module(f"edge_avloc.commands.{options.pop('module')}").main(**options))
    except InputError as error:
        print(f"edge-avloc: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # the reader has had enough, as `head` does
        os._exit(0)
    except OSError as error:
        sys.exit(f"edge-avloc: {error}")

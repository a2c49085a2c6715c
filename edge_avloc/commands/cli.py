"""The command line. Each command's module is imported only when it runs, so that `--help` is instant."""

import argparse
import importlib
import logging
import os
import sys
from pathlib import Path

from edge_avloc.errors import InputError
from edge_avloc.messages import PUBLISH_ENDPOINT


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="edge-avloc", description="Who is where, and who is speaking.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, *, rig: bool = False, group: str = "") -> argparse.ArgumentParser:
        sub = (calibrations if group else commands).add_parser(name, help=summary, description=summary)
        sub.set_defaults(module=f"{group}_{name}" if group else name)
        if rig:
            default = "a recording's own, else /etc/edge-avloc/rig.toml"
            sub.add_argument("--rig", dest="rig_path", type=Path, metavar="FILE", help=f"default: {default}")
        return sub

    sub = command("demo", "play a built-in scene; needs no device")
    sub.add_argument("--fast", action="store_true", help="do not wait for real time")

    sub = command("replay", "run a recording", rig=True)
    sub.add_argument("recording", type=Path)
    sub.add_argument("--jsonl", type=Path, metavar="FILE", help="write the messages, one a line")
    sub.add_argument("--publish", action="store_true", help="serve the messages over ZeroMQ at real speed")
    sub.add_argument("--video", type=Path, metavar="FILE", help="write the annotated picture")

    command("run", "the live service", rig=True)

    sub = command("record", "save what the devices and the control socket deliver", rig=True)
    sub.add_argument("folder", type=Path)
    sub.add_argument("--seconds", type=float, metavar="N", help="default: until Ctrl-C")
    sub.add_argument("--last", dest="last_s", type=float, metavar="SECONDS", help="save what has just happened")

    sub = command("listen", "show the live messages")
    sub.add_argument("endpoint", nargs="?", default=PUBLISH_ENDPOINT, help="default: %(default)s")
    sub.add_argument("--json", dest="as_json", action="store_true", help="print each message as a line of JSON")

    sub = command("view", "serve the live picture as a web page on loopback", rig=True)
    sub.add_argument("--port", type=int, default=5572, metavar="N", help="default: %(default)s")

    sub = command("init", "list presets and devices, or write a rig.toml")
    sub.add_argument("preset", nargs="?")
    sub.add_argument("--out", type=Path, default=Path("rig.toml"), metavar="FILE", help="default: %(default)s")

    sub = command("doctor", "check the files, then the devices or a recording", rig=True)
    sub.add_argument("recording", type=Path, nargs="?")
    sub.add_argument("--files-only", action="store_true", help="check only the rig and its calibration")
    sub.add_argument("--json", dest="as_json", action="store_true", help="print the findings as JSON")

    calibrations = commands.add_parser("calibrate", help="calibrate the camera or the microphones").add_subparsers(
        required=True, metavar="PART"
    )
    sub = command("camera", "calibrate from a chessboard, live or from pictures", rig=True, group="calibrate")
    sub.add_argument("--images", type=Path, metavar="FOLDER", help="left* and right* pairs, or side-by-side pictures")
    sub.add_argument("--single", action="store_true", help="the pictures are one camera's; default: as the rig says")
    sub.add_argument("--board", required=True, metavar="9x6", help="inner corners, across and down")
    sub.add_argument("--square-mm", type=float, required=True, metavar="MM", help="the side of one square")
    sub.add_argument("--out", type=Path, required=True, metavar="FILE")

    sub = command("microphones", "fit the microphones to one person who walks and talks", rig=True, group="calibrate")
    sub.add_argument("recording", type=Path, nargs="?", help="default: listen live for 20 s")
    sub.add_argument("--out", type=Path, required=True, metavar="FILE", help="the corrected rig")

    sub = command("ros", "the ROS 2 node")
    sub.add_argument("--ros-args", nargs=argparse.REMAINDER, default=[], help="parameters and remappings, for ROS")

    command("models", "download the two models ahead of time")
    return parser


def main() -> None:
    options = vars(build_parser().parse_args())
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    # Read when the libraries load. The matrices here are tiny, and FFmpeg's complaints become our own messages.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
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

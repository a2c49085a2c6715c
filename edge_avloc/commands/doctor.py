"""`edge-avloc doctor`: check the files, then the devices or a recording, and say what to do about each problem."""

import logging
import os
from pathlib import Path

from edge_avloc.errors import InputError
from edge_avloc.paths import in_any_case
from edge_avloc.rig.settings import DEFAULT_RIG
from edge_avloc.setup.file_checks import check_files, read_rig, rig_of_video
from edge_avloc.setup.findings import Findings

log = logging.getLogger(__name__)


def main(recording: Path | None, rig_path: Path | None, files_only: bool, as_json: bool) -> int:
    findings = Findings()
    if not rig_path and not (recording and recording.is_file()):  # a video needs no rig
        rig_path = in_any_case(recording / "rig.toml") if recording else DEFAULT_RIG
    if mistake := _nothing_to_check(recording, rig_path):
        if as_json:
            findings.problems["not_found"] = mistake
            print(findings.to_json())
        raise InputError(mistake)
    rig = read_rig(rig_path, findings) if rig_path else rig_of_video(recording, findings) if recording else None
    if rig:
        check_files(rig, findings)
    if rig and not files_only:
        from edge_avloc.setup import checkup  # slow to import

        if recording:
            checkup.check_recording(recording, rig_path, findings)
        else:
            log.info("Checking the devices for up to 20 s. Stand in view, a little to one side, and talk with pauses.")
            checkup.check_devices(rig, findings)
    print(findings.to_json() if as_json else findings)
    return 1 if findings.problems else 0


def _nothing_to_check(recording: Path | None, rig_path: Path | None) -> str | None:
    """A wrong path is a mistake in the command, and not a problem of the head."""
    if recording and not os.path.exists(recording):
        return f"{recording} is not a folder or a video. Give a recording's folder, a video, or a rig with --rig."
    if recording and recording.suffix.lower() == ".toml":
        return f"{recording} is not a folder or a video. Give a rig with --rig."
    if rig_path and not os.path.lexists(rig_path):
        return f"There is no rig file {rig_path}. Give one with --rig, or write one with `edge-avloc init`."
    return None

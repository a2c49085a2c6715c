"""What `doctor` can tell from the files alone, without running the pipeline."""

import contextlib
import os
import re
from pathlib import Path

import msgspec

from edge_avloc.errors import InputError
from edge_avloc.rig.calibration import load_calibration
from edge_avloc.rig.settings import Rig, load_rig
from edge_avloc.runtime import models
from edge_avloc.setup.findings import Findings

# USB arrays whose channel 0 is a beamformer's, in any firmware. The ReSpeaker HATs have other names, and no such one.
PROCESSING_ARRAYS = re.compile(r"ArrayUAC10|XVF3\d\d\d|ReSpeaker (4.Mic Array|Mic Array|USB|Lite)|^ReSpeaker$", re.I)
PROCESSED = (
    "Channel 0 of a ReSpeaker is processed sound, which tells no direction. With its six-channel firmware, set "
    "`channels` to 1 to 4, or on an XVF3800 to 2 to 5."
)


def check_files(rig_path: Path, findings: Findings) -> Rig | None:
    try:
        rig = load_rig(rig_path)
    except InputError as error:
        findings.problems["bad_rig"] = str(error)
        return None
    if rig.camera:
        _check_calibration(rig, findings)
    if microphones := rig.microphones:
        findings.notes.append(f"Microphones: channels {microphones.channels}, mounting {microphones.mounting!r}.")
        if 0 in microphones.channels and PROCESSING_ARRAYS.search(microphones.device or ""):
            findings.problems["processed_channel"] = PROCESSED
    if os.environ.get(models.FOLDER_VARIABLE):  # otherwise they are downloaded on first use
        check_models(rig, findings)
    return rig


def check_models(rig: Rig, findings: Findings) -> None:
    needed = [model for model, sense in ((models.FACES, rig.camera), (models.SPEECH, rig.microphones)) if sense]
    if missing := [str(model.path) for model in needed if not model.is_present()]:
        findings.problems["missing_models"] = (
            f"Missing or damaged: {' and '.join(missing)}. The stand-ins err more. Run `edge-avloc models` when online."
        )


def check_respeaker_file(folder: Path, rig: Rig, findings: Findings) -> None:
    """A recording need not name its device, but only a ReSpeaker gives five live channels and a silent sixth."""
    import soundfile

    paths = [path for path in (folder / "audio.wav", folder / "audio.flac") if path.exists()]
    if rig.microphones and 0 in rig.microphones.channels and len(rig.microphones.channels) < 5:
        with contextlib.suppress(soundfile.LibsndfileError):  # a damaged file is reported elsewhere
            is_live = soundfile.read(paths[0], 16000)[0].any(axis=0).tolist()
            if is_live == [True] * 5 + [False]:
                findings.problems["processed_channel"] = PROCESSED


def without(rig: Rig, *senses: str) -> Rig:
    """The rig with those tables left out, so that the other sense can still be checked."""
    return msgspec.structs.replace(rig, **dict.fromkeys(senses))


def _check_calibration(rig: Rig, findings: Findings) -> None:
    try:
        calibration = load_calibration(rig)
        if rig.camera and rig.camera.size:
            calibration = calibration.fitted_to(rig.camera.size)
    except InputError as error:
        findings.problems["bad_calibration"] = str(error)
    else:
        findings.baseline_m = calibration.baseline_m
        findings.notes.append(f"Camera: the lenses are {calibration.baseline_m * 1000:.1f} mm apart, as calibrated.")

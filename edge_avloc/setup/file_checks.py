"""What `doctor` can tell from the files alone, without running the pipeline."""

import contextlib
import os
import re
from pathlib import Path

import msgspec

from edge_avloc.errors import InputError
from edge_avloc.rig.calibration import load_calibration
from edge_avloc.rig.settings import Camera, Microphones, Rig, load_rig
from edge_avloc.runtime import models
from edge_avloc.setup.findings import Findings

# USB arrays whose channel 0 is a beamformer's, in any firmware. The ReSpeaker HATs have other names, and no such one.
PROCESSING_ARRAYS = re.compile(r"ArrayUAC10|XVF3\d\d\d|ReSpeaker (4.Mic Array|Mic Array|USB|Lite)|^ReSpeaker$", re.I)
SAMPLED = 16000  # frames from a file's start
DITHER_LEVEL, IDLE_MARGIN = 2e-4, 3.0  # a ReSpeaker's idle playback channel has an RMS of about 6e-5, or of 0
PROCESSED = (
    "Channel 0 of a ReSpeaker is processed sound, which tells no direction. With its six-channel firmware, set "
    "`channels` to 1 to 4, or on an XVF3800 to 2 to 5."
)


def read_rig(path: Path, findings: Findings) -> Rig | None:
    try:
        return load_rig(path)
    except InputError as error:
        findings.problems["bad_rig"] = str(error)
        return None


def rig_of_video(path: Path, findings: Findings) -> Rig | None:
    from edge_avloc.capture.recording import Recording  # slow to import

    try:
        return Recording(path).rig
    except InputError as error:
        findings.problems["bad_recording"] = str(error)
        return None


def check_files(rig: Rig, findings: Findings) -> None:
    if rig.camera:
        _check_calibration(rig, rig.camera, findings)
    if rig.microphones:
        _check_microphones(rig.microphones, findings)
    if os.environ.get(models.FOLDER_VARIABLE):  # otherwise they are downloaded on first use
        check_models(rig, findings)


def check_models(rig: Rig, findings: Findings) -> None:
    needed = [model for model, sense in ((models.FACES, rig.camera), (models.SPEECH, rig.microphones)) if sense]
    if missing := [str(model.path) for model in needed if not model.is_present()]:
        findings.problems["missing_models"] = (
            f"Missing or damaged: {' and '.join(missing)}. The stand-ins err more. Run `edge-avloc models` when online."
        )


def check_respeaker_file(path: Path, microphones: Microphones, findings: Findings) -> None:
    """A recording need not name its device, but only a ReSpeaker gives five live channels and an idle sixth."""
    import soundfile

    if 0 in microphones.channels and 1 < len(microphones.channels) < 5:
        with contextlib.suppress(soundfile.LibsndfileError):  # a damaged file is reported elsewhere
            *live, last = soundfile.read(path, SAMPLED, always_2d=True)[0].std(axis=0)
            if len(live) == 5 and last < min(DITHER_LEVEL, min(live) / IDLE_MARGIN):
                findings.problems["processed_channel"] = PROCESSED


def without(rig: Rig, *senses: str) -> Rig:
    """The rig with those tables left out, so that the other sense can still be checked."""
    return msgspec.structs.replace(rig, **dict.fromkeys(senses))


def _check_calibration(rig: Rig, camera: Camera, findings: Findings) -> None:
    try:
        calibration = load_calibration(rig)
        if camera.size:
            calibration.fitted_to(camera.size)
    except InputError as error:
        findings.problems["bad_calibration"] = str(error)
        return
    findings.calibration = calibration
    if camera.kind == "stereo":
        findings.notes.append(f"Camera: the lenses are {calibration.baseline_m * 1000:.1f} mm apart, as calibrated.")
        return
    lens = f"taken to see {camera.fov_deg:.0f} degrees across" if camera.fov_deg else "calibrated"
    source = "its depth pictures" if camera.kind == "depth" else "the size of each face"
    findings.notes.append(f"Camera: one lens, {lens}. Range comes from {source}.")


def _check_microphones(microphones: Microphones, findings: Findings) -> None:
    channels = microphones.channels
    if len(channels) == 1:
        findings.notes.append(f"Microphone: channel {channels[0]}. Lips or reported bearings tell who speaks.")
        return
    findings.notes.append(f"Microphones: channels {channels}, mounting {microphones.mounting!r}.")
    if 0 in channels and PROCESSING_ARRAYS.search(microphones.device or ""):
        findings.problems["processed_channel"] = PROCESSED

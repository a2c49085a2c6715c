"""`edge-avloc init`: list the presets and the devices, or write a rig."""

import shlex
from pathlib import Path

from edge_avloc.capture.camera_v4l2 import list_cameras
from edge_avloc.capture.device import DeviceError
from edge_avloc.capture.sound_cards import SoundInput, list_inputs, port_audio
from edge_avloc.errors import InputError
from edge_avloc.rig.presets import fill_preset, list_presets, microphone_count
from edge_avloc.rig.settings import Rig, load_rig


def main(preset: str | None, out: Path) -> None:
    cameras = [str(path) for path in list_cameras()]
    try:
        with port_audio() as audio:
            inputs, no_inputs = list_inputs(audio), "none (a card that another program holds is not listed)"
    except DeviceError as error:
        inputs, no_inputs = [], str(error)
    if preset is None:
        _print_list("Presets", [f"{name:<20} {purpose}" for name, purpose in list_presets().items()])
        _print_list("Cameras", cameras or ["none"])
        _print_list("Sound inputs", [_describe(device) for device in inputs] or [no_inputs])
        print("Write a rig with `edge-avloc init PRESET`.")
        return
    needed = microphone_count(preset)
    cards = [device.lasting_name for device in inputs if device.is_card and device.channel_count >= needed]
    # A sound server lets others record too, so naming the card behind it would be a step back.
    has_server = any(device.name in ("pulse", "pipewire") for device in inputs)
    _write(out, fill_preset(preset, cameras, [] if has_server else cards))
    print(f"Wrote {out}. Follow any steps at its top, and check the values in it. Then:")
    print(*(f"  {command}" for command in next_steps(load_rig(out))), sep="\n")


def next_steps(rig: Rig) -> list[str]:
    """The commands that take a new rig to a checked head."""
    assert rig.camera and rig.microphones
    path, fitted = shlex.quote(str(rig.path)), shlex.quote(str(rig.path.with_name("fitted.toml")))
    if rig.camera.kind == "depth":  # its devices are another program's
        return [f"edge-avloc doctor --rig {path} --files-only", f"edge-avloc ros --ros-args -p rig:={path}"]
    steps = [
        f"edge-avloc calibrate camera --rig {path} --board 9x6 --square-mm 25 --out {shlex.quote(str(calibration))}"
        for calibration in rig.calibration_paths
    ]
    if len(rig.microphones.channels) > 1:
        steps.append(f"edge-avloc calibrate microphones --rig {path} --out {fitted}")
        path = fitted
    return [*steps, f"edge-avloc doctor --rig {path}", f"edge-avloc run --rig {path}"]


def _write(out: Path, text: str) -> None:
    try:
        with out.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(
            f"{out} already exists, and init overwrites nothing. Move it, or give another --out."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Give another --out, or use sudo.") from None


def _describe(device: SoundInput) -> str:
    mode = (
        "any rate and channel count" if device.converts else f"{device.channel_count} channels at {device.rate_hz} Hz"
    )
    return f"{device.lasting_name!r}: {mode}{' (the default)' if device.is_default else ''}"


def _print_list(heading: str, lines: list[str]) -> None:
    print(f"{heading}:", *lines, sep="\n  ", end="\n\n")

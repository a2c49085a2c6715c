"""Finding a sound device by name, and saying why it cannot be had."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge_avloc.capture.device import DeviceError
from edge_avloc.rig.settings import Microphones

CARDS = Path("/proc/asound")
NODES = Path("/dev/snd")
ANY_CHANNEL_COUNT = 32  # sound servers and ALSA's `plug` claim this many or more, and convert to any rate
CONVERTED_RATE_HZ = 16000  # what we ask of those: it holds all of speech, and is the cheapest to process
_IGNORE = ctypes.CFUNCTYPE(None)(lambda: None)


@dataclass(frozen=True)
class SoundInput:
    index: int
    name: str
    channel_count: int
    rate_hz: int
    is_default: bool

    @property
    def converts(self) -> bool:
        return self.channel_count >= ANY_CHANNEL_COUNT

    @property
    def is_card(self) -> bool:
        """Whether it is the hardware itself, which has only one reader."""
        return " (hw:" in self.name

    @property
    def lasting_name(self) -> str:
        """The name without its card number, which can change at any boot."""
        return self.name.partition(" (hw:")[0]

    def mode(self, settings: Microphones) -> tuple[int, int]:
        """The rate and channel count to open it with: its own, where it has any."""
        needed = settings.channel_count or settings.channels_needed
        if needed > self.channel_count:
            raise DeviceError(
                "microphones",
                "unsuitable",
                f"Sound device {self.name!r} has {self.channel_count} of the {needed} channels that the rig needs. "
                "Correct `channels` or `device`; a ReSpeaker needs its six-channel firmware.",
            )
        rate_hz, channel_count = (CONVERTED_RATE_HZ, needed) if self.converts else (self.rate_hz, self.channel_count)
        return settings.rate_hz or rate_hz, settings.channel_count or channel_count


@contextmanager
def port_audio() -> Iterator[Any]:
    """A fresh PyAudio, since each lists only the devices that were there when it was made."""
    try:
        import pyaudio
    except ImportError:
        remedy = "Run `sudo apt install gcc python3-dev portaudio19-dev`, then `pip install pyaudio`."
        raise DeviceError("microphones", "unsuitable", f"Live sound needs PyAudio. {remedy}") from None
    # ALSA and JACK would print a page about devices that nobody asked for, at every attempt.
    libraries = ctypes.CDLL(pyaudio.pa.__file__)
    for name in ("snd_lib_error_set_handler", "jack_set_error_function"):
        if hasattr(libraries, name):
            getattr(libraries, name)(_IGNORE)
    audio = pyaudio.PyAudio()
    try:
        yield audio
    finally:
        audio.terminate()


def list_inputs(audio: Any) -> list[SoundInput]:
    devices = (audio.get_device_info_by_index(index) for index in range(audio.get_device_count()))
    default = audio.get_default_host_api_info()["defaultInputDevice"] if audio.get_host_api_count() else None
    return [
        SoundInput(d["index"], d["name"], d["maxInputChannels"], round(d["defaultSampleRate"]), d["index"] == default)
        for d in devices
        if d["maxInputChannels"]
    ]


def choose_input(inputs: list[SoundInput], name: str | None) -> SoundInput:
    """The input with that name, else the only one whose name holds it. Without a name, the system's default."""
    if name is None:
        fitting = [device for device in inputs if device.is_default]
    else:
        fitting = [device for device in inputs if name.casefold() in device.name.casefold()]
        fitting = [device for device in fitting if name.casefold() == device.name.casefold()] or fitting
    if len(fitting) > 1:
        names = ", ".join(repr(device.name) for device in fitting)
        raise DeviceError("microphones", "unsuitable", f"{name!r} fits {names}. Give more of the name in `device`.")
    if not fitting:
        raise why_unlisted(name)
    return fitting[0]


def why_unlisted(name: str | None) -> DeviceError:
    """PortAudio leaves out whatever it cannot open, so ask the kernel whether the card is there."""
    label = f"Sound device {name!r}" if name else "The default sound input"
    card_name = (name or "").partition(":")[0].casefold()
    streams = sorted(CARDS.glob("card[0-9]*/pcm*c"))
    nodes = [NODES / f"pcmC{stream.parent.name[4:]}D{stream.name[3:]}" for stream in streams]
    if nodes and not any(os.access(node, os.R_OK | os.W_OK) for node in nodes):
        remedy = "Run `sudo usermod -aG audio $USER` and log in again."
        return DeviceError("microphones", "forbidden", f"{label} may not be opened by this user. {remedy}")
    held = [path for path in streams if any("owner_pid" in file.read_text() for file in path.glob("sub*/status"))]
    for stream in held:
        heading, cards = f"{stream.parent.name[4:]} [", (CARDS / "cards").read_text().splitlines()
        card = next((line for line in cards if line.strip().startswith(heading)), "")
        if card_name in (card + (stream / "info").read_text()).casefold():
            return busy(label)
    remedy = "Plug it in, or set `device` to a name that `edge-avloc init` lists."
    remedy += " If it is a dsnoop device, check that no program holds its card directly." if held else ""
    return DeviceError("microphones", "absent", f"{label} is not there. {remedy}")


def busy(label: str) -> DeviceError:
    remedy = "Let both record through one dsnoop device or sound server, as the presets do."
    return DeviceError("microphones", "busy", f"{label} is held by another program. {remedy}")

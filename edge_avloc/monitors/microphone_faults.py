"""What users are told about each fault of the microphones: its cause and its remedy."""

import math
from collections.abc import Iterable

import numpy as np

from edge_avloc.monitors.miswirings import Miswiring
from edge_avloc.rig.acoustics import MicrophoneArray
from edge_avloc.rig.settings import Microphones

CALIBRATE = "`edge-avloc calibrate microphones --out new-rig.toml`"
AXES = "x must point forward, y left and z up"
TURNED = f"Run {CALIBRATE}, or correct `positions_m` in the rig."
SLIPPED = "Record all microphones through one sound card with one clock, and check its driver's I2S or TDM format."
LARGEST_SLIP_DEG = 50  # beyond it, a turned pair no longer sounds like a delay
MESSAGES = {
    "silent_channel": "Silent microphone: {channels}. Check the wiring, the mixer's mute and `channels` in the rig.",
    "identical_channels": "Microphone {channels} are identical, as from a mono device. Choose the device and "
    "`channels` that give each raw microphone, or list the microphone only once in the rig.",
    "hissing_channel": "There is loud hiss on microphone {channels}, which the rest do not hear. Check its cable "
    "and its power supply, move any fan away from it, or replace the microphone.",
    "processed_channel": "The sound on microphone {channels} is processed, delayed or unrelated to the rest. Set "
    "`channels` to raw microphones: 1 to 4 on a ReSpeaker with its six-channel firmware, 2 to 5 on an XVF3800.",
    "delayed_channel": "The sound on microphone {channels} has slipped: it {lag}. " + SLIPPED,
    "impossible_delays": "The delays between the microphones fit no direction. Either a channel has slipped by a few "
    "samples, or the channels are out of order. Check `channels` and `positions_m` in the rig. " + SLIPPED,
    "inverted_channel": "The polarity differs on microphone {channels}. Wire every microphone the same way round.",
    "clipping": "The microphones are clipping. Lower their gain, for example in alsamixer.",
    "too_near": "Or, if the microphones are further apart than the rig says, correct `positions_m`.",
    "xvf3800": "An XVF3800 records zeros until `amixer` has switched these channels on, as its preset shows.",
    "one_left": "Until then one microphone serves, which tells no direction, so lips decide who speaks.",
}


def name_channels(numbers: list[int], columns: Iterable[int]) -> str:
    """Those columns by the device's `numbers` for them: "channels 1, 2 and 4"."""
    *others, last = (str(numbers[column]) for column in columns)
    return f"channels {', '.join(others)} and {last}" if others else f"channel {last}"


def describe_lag(lag_s: float) -> str:
    return f"{'lags' if lag_s > 0 else 'leads'} the rest by about {1000 * abs(lag_s):.2f} ms"


def describe_miswiring(miswiring: Miswiring, microphones: Microphones, is_proved: bool) -> dict[str, str]:
    """Its code and message. Where two causes sound exactly alike, both are named."""
    numbers = microphones.channels
    if miswiring.kind == "none":
        return {}
    if miswiring.order:
        channels = [number for _, number in sorted(zip(miswiring.order, numbers))]
        remedy = f"Write `channels = {channels}` in the rig" if is_proved or len(numbers) == 2 else f"Run {CALIBRATE}"
        unless = f", unless the rig's {miswiring.axes}: {AXES}" if miswiring.axes else ""
        return {
            "swapped_microphones": f"The microphone channels are swapped or out of order, so they are now used as "
            f"{channels}, which puts the voices on the faces that speak. {remedy}{unless}."
        }
    if miswiring.kind == "axes":
        cause = f"The axes of the microphones' positions are exchanged: the rig's {miswiring.axes}, but {AXES}."
        return {"turned_microphones": f"{cause} Correct `positions_m` in the rig."}
    if len(numbers) == 2 and abs(miswiring.turn_deg) < LARGEST_SLIP_DEG:
        return {"turned_microphones": _describe_offset(miswiring, microphones)}
    if miswiring.kind == "turn":
        return {"turned_microphones": f"The microphones are {_describe_turn(miswiring.turn_deg)}. {TURNED}"}
    [(column, lag_s)] = miswiring.lags_s.items()
    words = {"channels": name_channels(numbers, [column]), "lag": describe_lag(lag_s)}
    return {"delayed_channel": MESSAGES["delayed_channel"].format(**words)}


def _describe_offset(miswiring: Miswiring, microphones: Microphones) -> str:
    """For faces in view, a pair that is turned sounds just like one with a late channel."""
    array = MicrophoneArray(np.array(microphones.positions_m), microphones.on_head)
    [[ahead_s], [left_s]] = array.itds_s(array.centre_m + np.array([[2.0, 0.0, 0.0], [2.0, 0.2, 0.0]]))
    seconds_per_deg = (left_s - ahead_s) / math.degrees(0.2 / 2.0)
    lags_s = miswiring.lags_s
    lag_s = lags_s.get(0, 0.0) - lags_s.get(1, 0.0) if lags_s else miswiring.turn_deg * seconds_per_deg
    late = name_channels(microphones.channels, [int(lag_s < 0)])
    return (
        f"Voices are heard beside the faces that speak. Either microphone {late} has slipped and lags by about "
        f"{1000 * abs(lag_s):.2f} ms, or the pair is {_describe_turn(lag_s / seconds_per_deg)}. For a slip, check the "
        f"sound card's I2S or TDM format. For a turn, run {CALIBRATE}."
    )


def _describe_turn(turn_deg: float) -> str:
    return f"turned about {abs(turn_deg):.0f} degrees further {'left' if turn_deg > 0 else 'right'} than the rig says"

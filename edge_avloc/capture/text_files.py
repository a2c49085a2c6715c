"""The text files of a recording. Each is checked whole when it is opened, and then streamed."""

import itertools
import math
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from edge_avloc.errors import InputError
from edge_avloc.messages import MAX_CONTROL_BYTES, Control

Warn = Callable[[str], None]
MAX_GAP_S = 3600.0  # between frames
SLOWEST_PERIOD_S = 1.0  # times that are usually this far apart, and ten times the video's own, are not seconds
OTHER_CLOCK_S = 60.0  # events that are all this far outside the recording are not just from a part that was cut off
LATEST_EVENT_S = 1e8  # three years: a larger time is the wall clock's


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """The numbered lines that are neither blank nor comments."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from ((n, line) for n, line in enumerate(file, 1) if line.strip()[:1] not in ("", "#"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None


class VideoTimes:
    """`video_times.txt`: each frame's time of capture and of arrival."""

    def __init__(self, path: Path, video_period_s: float) -> None:
        self.path = path
        first_t = [t for t, _ in itertools.islice(self, 100)]
        if not first_t:
            raise InputError(f"{path} holds no times. Fill it in or delete it.")
        period_s = statistics.median([later - t for t, later in itertools.pairwise(first_t)] or [0])
        if period_s >= max(SLOWEST_PERIOD_S, 10 * video_period_s):
            raise InputError(
                f"{path} has its times {period_s:g} apart, but the video's frames are {video_period_s:.3g} s apart. "
                "Write the times in seconds, not milliseconds or frames."
            )
        self.last_t = max(arrival_t for _, arrival_t in self)

    def __iter__(self) -> Iterator[tuple[float, float]]:
        previous_t = -1.0
        for number, line in _lines(self.path):
            try:
                times = [float(word) for word in line.split()]
            except ValueError:
                times = [math.nan]
            if len(times) > 2 or not previous_t <= times[0] <= times[-1] < previous_t + MAX_GAP_S:
                if previous_t >= 0 and not line.endswith("\n"):  # the recorder was killed in mid-line
                    return
                raise InputError(
                    f"{self.path}, line {number}: {line.strip()[:40]!r} is not a frame's time. Write the capture "
                    "time and, optionally, the arrival time, as rising seconds from the start: `0.04 0.08`."
                )
            previous_t = times[0]
            yield times[0], times[-1]


class Events:
    """`events.jsonl`: control messages, each after its time, in order. `doubt` says why the times look wrong."""

    def __init__(self, path: Path, duration_s: float, warn: Warn) -> None:
        self.path, self._warn = path, warn
        self.doubt: str | None = None
        self._in_order, first_t, last_t = True, math.inf, -math.inf
        for t, _ in self._as_written():
            self._in_order &= t >= last_t
            first_t, last_t = min(first_t, t), max(last_t, t)
        if first_t > last_t or not duration_s:
            return
        message = (
            f"{path} runs from t = {first_t:g} to {last_t:g}, but the recording from 0 to {duration_s:.1f} s, so its "
            "times seem to be on another clock or in another unit. Give each `t` in seconds from the recording's start."
        )
        if first_t > duration_s + OTHER_CLOCK_S or last_t < -OTHER_CLOCK_S:
            raise InputError(message)
        if first_t > duration_s or last_t > 100 * duration_s + OTHER_CLOCK_S:
            self.doubt = message

    def __iter__(self) -> Iterator[tuple[float, Control]]:
        events = self._as_written()
        return events if self._in_order else iter(sorted(events, key=lambda event: event[0]))

    def _as_written(self) -> Iterator[tuple[float, Control]]:
        decoder = msgspec.json.Decoder(Control)
        for number, line in _lines(self.path) if self.path.exists() else ():
            try:
                if len(line) > MAX_CONTROL_BYTES + 1:
                    raise ValueError("the line is over 4 kB")
                event = decoder.decode(line)
                if event.t is None or event.t > LATEST_EVENT_S:
                    raise ValueError("`t` must give the seconds from the start of the recording")
            except (msgspec.DecodeError, ValueError) as error:
                if "truncated" in str(error) and not line.endswith("\n"):
                    self._warn(f"{self.path} is cut short at line {number}; using the lines before it.")
                    return
                example = '{"t": 1.5, "robot_speaking": true}'
                raise InputError(
                    f"{self.path}, line {number}: {error}. Write one message a line, such as {example}."
                ) from None
            yield event.t, event

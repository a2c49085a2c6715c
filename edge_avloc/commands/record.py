"""`edge-avloc record`: save what the devices and the control socket deliver, or what they just did."""

import logging
import math
from dataclasses import replace
from pathlib import Path

import msgspec

from edge_avloc.capture.recorder import Recorder
from edge_avloc.errors import InputError
from edge_avloc.messages import WINDOW_S, Control
from edge_avloc.rig.settings import DEFAULT_RIG, Rig, load_rig
from edge_avloc.service.history import HistoryReader
from edge_avloc.service.signals import until_stopped
from edge_avloc.service.tap import find_service, live_windows
from edge_avloc.service.tapped import Tapped

log = logging.getLogger(__name__)
FIRST_DATA_S = 8.0  # a slow camera is awaited for seven
PUBLISHED = "published.jsonl"  # what the service said at the time; a replay does not read it


def main(folder: Path, rig_path: Path | None, seconds: float | None, last_s: float | None) -> None:
    for option, value in (("--seconds", seconds), ("--last", last_s)):
        if value is not None and not value > 0:
            raise InputError(f"Cannot record for {value:g} s. Give {option} a number above 0.")
    if seconds and last_s:
        raise InputError("--last saves what has happened, and --seconds what is to come. Give one of them.")
    if last_s:
        _save_history(folder, rig_path, last_s)
    else:
        _save_live(folder, rig_path, seconds or math.inf)


def _save_live(folder: Path, rig_path: Path | None, seconds: float) -> None:
    tap = None if rig_path or DEFAULT_RIG.exists() else find_service(None)
    rig = HistoryReader(tap).recalled.rig if tap else load_rig(rig_path)
    with _Take(folder, rig) as take, live_windows(rig) as windows:
        for count, tapped in enumerate(until_stopped(windows), 1):
            was_empty = take.recorder.is_empty
            take.add(tapped)
            if take.recorder.is_empty and count * WINDOW_S > FIRST_DATA_S:
                raise take.nothing_error()
            if was_empty and not take.recorder.is_empty:
                log.info(f"Recording from {'the service' if tapped.snapshot else 'the devices'}; Ctrl-C stops.")
            if take.recorder.duration_s >= seconds - 1e-6:
                break


def _save_history(folder: Path, rig_path: Path | None, last_s: float) -> None:
    """With the service's own rig, since the file may have been changed since, in search of the cause."""
    tap = find_service(load_rig(rig_path).network if rig_path else None)
    if not tap:
        raise InputError(
            "--last needs a running service that has its tap, and none was found. Start it with `keep_s = 60` under "
            "[history] in its rig, or give the running one's rig with --rig."
        )
    history = HistoryReader(tap)
    rig = history.recalled.rig
    if not rig.history.keep_s:
        raise InputError(
            f"The service keeps no history. Add `keep_s = 60` under [history] in {rig.path}, and restart it."
        )
    with _Take(folder, rig) as take:
        for tapped in history.windows(last_s):
            take.add(tapped)
        if take.recorder.is_empty:
            raise take.nothing_error()
    if take.recorder.duration_s < last_s - 2 * WINDOW_S:
        log.warning(f"Warning: The service had no more than that. It keeps at most {rig.history.keep_s:g} s.")


class _Take:
    """One recording, with the service's messages beside it. Tells the user what is missing, and what was saved."""

    def __init__(self, folder: Path, rig: Rig) -> None:
        self.recorder, self._folder = Recorder(folder, rig), folder
        self._lost: list[str] = []  # why a sense delivered nothing in the last window
        self._written = 0

    def __enter__(self) -> "_Take":
        return self

    def add(self, tapped: Tapped) -> None:
        window = tapped.window
        if self.recorder.is_empty and tapped.standing != Control():
            standing = msgspec.structs.replace(tapped.standing, t=window.end_t - WINDOW_S)
            window = replace(window, controls=[standing, *window.controls])
        self.recorder.write(window)
        known, self._lost = self._lost, [cause for cause in (window.camera_lost, window.microphones_lost) if cause]
        if self.recorder.is_empty:
            return
        for cause in self._lost:
            if cause not in known or not self._written:
                log.warning(f"Warning: {cause}")
        self._written += 1
        if tapped.snapshot:
            with (self._folder / PUBLISHED).open("ab") as published:
                published.write(msgspec.json.encode(tapped.snapshot) + b"\n")

    def nothing_error(self) -> InputError:
        return InputError(f"There is nothing to record. {' '.join(self._lost) or 'The service is still starting.'}")

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        saved_s = self.recorder.duration_s
        try:
            self.recorder.close()
        except OSError as closing_error:
            error = error or closing_error
        if isinstance(error, OSError):
            cause = (error.strerror or str(error)).rstrip(".")
            raise OSError(f"Recording stopped: {cause}. The first {saved_s:.1f} s are in {self._folder}.") from None
        if error:
            return
        if skipped := round(saved_s / WINDOW_S) - self._written:
            log.warning(
                f"Warning: {skipped} windows are missing: the disk or the board fell behind, or the service paused."
            )
        print(f"Saved {saved_s:.1f} s in {self._folder}." if saved_s else "Stopped before anything was recorded.")

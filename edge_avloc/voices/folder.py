"""`replay --voices`: a WAV file for each utterance, and their list."""

import re
import wave
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from edge_avloc.errors import InputError
from edge_avloc.events import Event, Utterance
from edge_avloc.messages import Snapshot
from edge_avloc.voices.spectra import RATE_HZ
from edge_avloc.voices.voices import Moment, Voices

if TYPE_CHECKING:
    from edge_avloc.pipeline import Pipeline

LIST = "utterances.jsonl"
OUR_SOUNDS = re.compile(r"\d{4,}-person-\d+\.wav")


class VoiceFolder:
    """An earlier replay's files there are replaced, though not before this one has begun. Other files are left."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._voices = folder, Voices()
        self._count: int | None = None
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._list = (folder / LIST).open("ab", buffering=0)
        except OSError as error:
            raise InputError(f"Cannot write voices in {folder}: {error.strerror}. Choose another folder.") from None

    def add(self, snapshot: Snapshot, pipeline: "Pipeline") -> None:
        """Call after every step."""
        if self._count is None:
            self._clear()
        self._write(self._voices.hear(Moment.of(snapshot, pipeline)))

    def close(self) -> None:
        with self._list:
            self._write(self._voices.finish())

    def _clear(self) -> None:
        self._count = 0
        self._list.truncate(0)
        for path in self._folder.iterdir():
            if OUR_SOUNDS.fullmatch(path.name):
                path.unlink()

    def _write(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, Utterance) and event.samples is not None:
                self._count = (self._count or 0) + 1
                name = f"{self._count:04}-person-{event.id}.wav"
                with (self._folder / name).open("wb") as file, wave.open(file, "wb") as sound:
                    sound.setparams((1, 2, RATE_HZ, len(event.samples), "NONE", ""))
                    sound.writeframes((32767 * event.samples).round().astype("int16").tobytes())
                line = {"id": event.id, "start_t": event.start_t, "end_t": event.end_t, "facing": event.facing}
                self._list.write(msgspec.json.encode(line | {"file": name}) + b"\n")

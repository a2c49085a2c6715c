"""How well each person's voice comes out: word error by Whisper, a quick measure without it, and the cost.

    python -m bench.voices [--head stereo-ears] [--seeds 30 31] [--quick]     two talk at once, in `party`
    python -m bench.voices --arrays                                           one talks, on real arrays

Word error needs `pip install torch transformers`, and takes about a minute a recording.
"""

import argparse
import functools
import math
import re
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import soundfile

from bench.material import SHARED, exam_module, made, print_table
from edge_avloc.capture.recording import Recording
from edge_avloc.events import Utterance
from edge_avloc.pipeline import Pipeline
from edge_avloc.voices.algebra import load_kernels
from edge_avloc.voices.source import steering
from edge_avloc.voices.spectra import RATE_HZ, Analysis, synthesis
from edge_avloc.voices.voices import Moment, Voices

SEEDS = (30, 31, 32, 33, 34)  # nothing was tuned on these
ARRAYS_IN_ENGLISH = ("hiss-ring4", "nao-30", "nao-120", "nao-180", "nao-300", "ring8-hall", "tablet-1")
THIRD_OCTAVES_HZ = 150 * 2 ** ((np.arange(18) - 0.5) / 3)


@dataclass
class Take:
    folder: Path
    moments: list[Moment]
    utterances: list[Utterance]
    told_t: list[float]  # for each utterance, the end of the window that gave it
    cpu_ms: list[float]  # of the voices, for each window

    @classmethod
    def replayed(cls, folder):
        recording, voices, take = Recording(folder), Voices(), cls(folder, [], [], [], [])
        pipeline = Pipeline(recording.rig, recording.picture_size)
        load_kernels()
        for window in recording:
            take.moments.append(Moment.of(pipeline.step(window), pipeline))
            started_s = time.thread_time()
            take.add(voices.hear(take.moments[-1]))
            take.cpu_ms.append(1000 * (time.thread_time() - started_s))
        take.add(voices.finish())
        return take

    def add(self, events):
        self.utterances += [event for event in events if isinstance(event, Utterance)]
        self.told_t += [self.moments[-1].snapshot.t] * (len(self.utterances) - len(self.told_t))

    @functools.cached_property
    def truth(self):
        return exam_module("score").read(self.folder / "truth.jsonl")

    @functools.cached_property
    def dry(self):
        return soundfile.read(self.folder / "truth.flac", always_2d=True)[0].T

    @functools.cached_property
    def first_microphone(self):
        samples, rate_hz = soundfile.read(next(self.folder.glob("audio.*")), always_2d=True)
        column = samples[:, Recording(self.folder).rig.microphones.channels[0]]
        return np.fft.irfft(np.fft.rfft(column), len(column) * RATE_HZ // rate_hz) * RATE_HZ / rate_hz

    @functools.cached_property
    def owners(self):
        """For each id, the true person's index."""
        messages = [msgspec.to_builtins(moment.snapshot) for moment in self.moments]
        return exam_module("voices").owners(self.truth, messages)

    def said_by(self, person):
        """In order. None gives those whose id is nobody's."""
        theirs = [each for each in self.utterances if self.owners.get(each.id) == person]
        return sorted(theirs, key=lambda each: each.start_t)

    def voice(self, person):
        """Their utterances, each in its place in time."""
        track = np.zeros(len(self.first_microphone))
        for utterance in self.said_by(person):
            span = track[round(utterance.start_t * RATE_HZ) :][: len(utterance.samples)]
            span += utterance.samples[: len(span)]
        return track

    def delay_and_sum(self, person):
        """Steered at their true place."""
        array, spectra = self.moments[0].array, []
        analyse = Analysis(len(array.positions_m))
        for moment in (moment for moment in self.moments if moment.array is array):
            row = min(self.truth, key=lambda row: abs(row["t"] - moment.snapshot.t))
            direct_path = steering(array, np.array(row["people"][person]["position_m"]))
            spectra.append((analyse(moment.samples) * direct_path.conj()).mean(axis=1))
        return synthesis(np.concatenate(spectra))

    def delays_s(self):
        deliveries = [(self.owners.get(each.id), each, t) for each, t in zip(self.utterances, self.told_t)]
        return delays_s(turn_ends(self.truth), deliveries)

    def overlap_cost_ms(self):
        """Of the voices and of the pipeline, for each window in which two people speak."""
        snapshots = [moment.snapshot for moment in self.moments]
        return [
            (cpu_ms, snapshot.compute_ms)
            for cpu_ms, snapshot in zip(self.cpu_ms, snapshots)
            if sum(person.speaking for person in snapshot.people) > 1
        ]


def turn_ends(truth):
    """(person, time) for each end of someone's speech that no more follows within a second."""
    times = np.array([row["t"] for row in truth])
    speaking = np.array([[person["speaking"] for person in row["people"]] for row in truth])
    return [
        (person, t)
        for row, person in np.argwhere(speaking[:-1] & ~speaking[1:])
        if (t := times[row + 1]) < times[-1] - 1 and not speaking[(times >= t) & (times < t + 1), person].any()
    ]


def delays_s(ends, deliveries):
    """From each turn's end to the delivery of an utterance that holds it; infinite if none does.

    `deliveries` are (person, utterance, time).
    """
    return [
        min(
            (t - end_t for who, each, t in deliveries if who == person and each.start_t < end_t < each.end_t + 0.25),
            default=math.inf,
        )
        for person, end_t in ends
    ]


def describe_delays(delays):
    found = [delay for delay in delays if delay < math.inf]
    median, p95 = np.percentile(found, [50, 95])
    return f"median {median:.2f} s, p95 {p95:.2f} s, of {len(found)} turns; {len(delays) - len(found)} more were missed"


def intelligibility(dry, heard):
    """From 0 to 1: how alike their spectra's shapes are over 0.4 s, as in ESTOI (Jensen and Taal 2016)."""
    length = min(len(dry), len(heard))
    cross = np.fft.rfft(heard[:length]) * np.fft.rfft(dry[:length]).conj()
    delay = np.argmax(np.fft.irfft(cross / (np.abs(cross) + 1e-12))[: RATE_HZ // 40])
    clean, other = _bands(dry[: length - delay]), _bands(heard[delay:length])
    power = (clean**2).sum(axis=1)
    spoken = power > 1e-4 * power.max()
    return float((_shapes(clean[spoken]) * _shapes(other[spoken])).sum(axis=1).mean())


def _bands(samples):
    frames = np.lib.stride_tricks.sliding_window_view(samples, 512)[::192] * np.hanning(512)
    edges = np.round(THIRD_OCTAVES_HZ * 512 / RATE_HZ).astype(int)
    return np.sqrt(np.add.reduceat(np.abs(np.fft.rfft(frames)) ** 2, edges, axis=1)[:, :-1])


def _shapes(bands):
    stretches = np.lib.stride_tricks.sliding_window_view(bands, 32, axis=0)[::4]
    for axis in (2, 1):  # time, then band
        stretches = stretches - stretches.mean(axis, keepdims=True)
        stretches /= np.linalg.norm(stretches, axis=axis, keepdims=True) + 1e-12
    return stretches


def quick_scores(take):
    """The mean intelligibility of the talkers, for each way of hearing them."""
    ways = {
        "one microphone": lambda _: take.first_microphone,
        "delay and sum": take.delay_and_sum,
        "voices": take.voice,
    }
    return {
        name: np.mean([intelligibility(dry, way(n)) for n, dry in enumerate(take.dry)]) for name, way in ways.items()
    }


def word_errors(take):
    """As the exam counts them. The other two ways are cut at the true turns."""
    exam, counts = exam_module("voices"), Counter()
    for person, dry in enumerate(take.dry):
        said, raw, summed = (
            [word for turn in exam.turns(dry) for word in exam.words(samples[turn])]
            for samples in (dry, take.first_microphone, take.delay_and_sum(person))
        )
        heard = {"one microphone": raw, "delay and sum": summed, "voices": _words(take.said_by(person))}
        counts.update({name: exam.edits(said, words) for name, words in heard.items()}, words=len(said))
    return counts + Counter(voices=len(_words(take.said_by(None))))


def _words(utterances):
    return [word for utterance in utterances for word in exam_module("voices").words(utterance.samples)]


def party(folders, quick):
    takes = [Take.replayed(folder) for folder in folders]
    scores, counts = [quick_scores(take) for take in takes], Counter()
    for take in () if quick else takes:
        counts += (own := word_errors(take))
        print(take.folder, dict(own), flush=True)
    rows = [
        (way, np.mean([score[way] for score in scores]), None if quick else 100 * counts[way] / counts["words"])
        for way in scores[0]
    ]
    print_table(["", "intelligibility", f"word error, % of {counts['words']}"], rows)
    voices_ms, pipeline_ms = np.mean([cost for take in takes for cost in take.overlap_cost_ms()], axis=0)
    print(f"CPU a window while two speak: voices {voices_ms:.1f} ms, the pipeline {pipeline_ms:.1f} ms.")
    delays = [delay for take in takes for delay in take.delays_s()]
    print(f"From a turn's end to the window that gives it: {describe_delays(delays)}.")


def arrays():
    """They come with no transcripts, so the reference is a larger Whisper on the first microphone."""
    from transformers import pipeline

    exam, reference = exam_module("voices"), pipeline("automatic-speech-recognition", "openai/whisper-small")
    rows = []
    for name in ARRAYS_IN_ENGLISH:
        take = Take.replayed(SHARED / "data/arrays" / name)
        last_t = max(row["t"] for row in take.truth if row["people"][0]["speaking"])
        cuts = [round((t + 0.5) * RATE_HZ) for _, t in turn_ends(take.truth) if t < last_t]  # or Whisper skips a repeat
        turns = np.split(take.first_microphone / np.abs(take.first_microphone).max(), cuts)
        said = re.findall(r"[a-z0-9']+", " ".join(reference(turn)["text"] for turn in turns).lower())
        raw = [word for turn in turns for word in exam.words(turn)]
        heard = raw, _words(sorted(take.utterances, key=lambda each: each.start_t))
        rows.append((name, len(said), *(exam.edits(said, words) for words in heard)))
    totals = [sum(column) for column in list(zip(*rows))[1:]]
    print_table(["", "words", "errors: first microphone", "errors: voices"], [*rows, ("all", *totals)])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--head", default="stereo-ring", help="default: %(default)s")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS, help="default: %(default)s")
    parser.add_argument("--quick", action="store_true", help="without the recogniser")
    parser.add_argument("--arrays", action="store_true", help="the real recordings instead")
    args = parser.parse_args()
    if args.arrays:
        return arrays()
    party([made("rough", ["party"], seed=seed, head=args.head) / "party" for seed in args.seeds], args.quick)


if __name__ == "__main__":
    main()

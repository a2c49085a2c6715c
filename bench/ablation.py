"""What each part earns: the scenes and the real recordings, with one part at a time taken out. Nothing is refitted."""

from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import numpy as np

from bench.material import print_table
from bench.scoring import held_out_seeds, pooled_in_parallel, replay, scenes_in, tally
from edge_avloc.fusion import clustering, gem, identity, speaking, talkers, weights
from edge_avloc.hearing import directness
from edge_avloc.vision import eyes, face


def papers_rule(self, voices, evidence, sight, apart, heard, turn_rate, t):
    """Speaking, if there is speech and one ITD in nine is theirs."""
    for voice, share in zip(voices, evidence[:, speaking.EVIDENCE.index("share of the cells")]):
        voice.decide(float(heard.speech.is_open and not heard.robot_uncancelled and share > 1 / 9), t)


def follow_nobody(self, view, expected):
    """No face outlives its picture: the detector must find everyone anew, near where they were."""
    return []


WITHOUT = {
    "nothing": [],
    "points between detections": [(eyes.Eyes, "_follow", follow_nobody)],
    "GEM's M step": [(gem, "ITERATIONS", 0)],
    "run-time stream weight (λ = 0.5)": [(weights.StreamWeight, "value", 0.5)],
    "lips": [(face, "lip_motion", lambda *_: 0.0)],
    "speaking network (the paper's rule)": [(speaking.SpeakingModel, "update", papers_rule)],
    "appearance": [(identity, "_score_look", lambda *_: 0.0)],
    "ITD offsets": [(clustering.Clustering, "itd_offset_s", lambda *_: 0.0)],
    "the phases learnt of noise and of the robot": [(directness, "LEARNING", np.zeros(3, np.float32))],
    "BIC's unseen talkers": [(talkers.Talkers, "_add_new_talker", lambda *_: None)],
}
MEASURES = ["track_error_%", "id_switches", "position_p50_cm", "position_p95_cm", "speaker_error_%", "phantom_%"]


def without(part, folder):
    with ExitStack() as stack:
        for change in WITHOUT[part]:
            stack.enter_context(patch.object(*change))
        return tally(folder, replay(folder))


def main():
    seeds, rows = held_out_seeds(__doc__), []
    real = [*seeds[0].glob("aira-*"), *seeds[0].glob("triangle-*")]
    for part in WITHOUT:
        on_scenes, on_real = (pooled_in_parallel(partial(without, part), each) for each in (scenes_in(seeds), real))
        rows.append([part, *(on_scenes[key] for key in MEASURES), on_real["speaker_error_%"]])
    print_table(["without", *MEASURES, "real recordings: speaker_error_%"], rows)


if __name__ == "__main__":
    main()

"""Fails when accuracy on a few recordings of each kind is worse than `accuracy.json` says.

After a change that moves the figures on purpose, run this with UPDATE_ACCURACY=1 and commit them.
"""

import json
import os
from pathlib import Path

import pytest

from bench import exams
from bench.material import made
from bench.scoring import pooled, replay, tally
from tests.conftest import SEED

COMMITTED = Path(__file__).with_name("accuracy.json")
SCENES = ("meeting", "overlap", "crossing", "arriving", "glancing", "noisy", "empty")
FILMS = ("hands", "porch", "trio-3")
GROUPS = {
    "scenes": lambda: exams.scenes([SEED], SCENES),
    "scenes without models": lambda: exams.scenes([SEED], SCENES[:4]),
    "rough scenes": lambda: exams.rough("stereo-ring", [SEED], ("sweeping", "barge_in")),
    "rough scenes, one camera": lambda: exams.rough("single-ring", [SEED], ("snapping", "portraits")),
    "films": lambda: exams.recordings(made("films", FILMS, head="single-ring"), FILMS),
    "real recordings": lambda: exams.real("microphones"),
    "real arrays": lambda: exams.real("arrays"),
}
# What another processor or library version may add, by rounding differently.
SLACK = {
    "track_error_%": 1.0,
    "ghosts": 10,
    "id_switches": 1,
    "spare_ids": 1,
    "position_p50_cm": 1.0,
    "speaker_error_%": 2.0,
    "phantom_%": 3.0,
}


@pytest.mark.parametrize("group", GROUPS)
def test_accuracy_is_as_committed(group, shared, monkeypatch, tmp_path):
    if group == "scenes without models":
        monkeypatch.setenv("EDGE_AVLOC_MODELS", str(tmp_path))
    figures = pooled(tally(folder, replay(folder)) for folder in GROUPS[group]())
    figures = {key: round(figures[key], 2) for key in SLACK if figures[key] is not None}
    committed = json.loads(COMMITTED.read_text())
    if os.environ.get("UPDATE_ACCURACY"):
        COMMITTED.write_text(json.dumps(committed := committed | {group: figures}, indent=2) + "\n")
    assert not {key: figures[key] for key, value in committed[group].items() if figures[key] > value + SLACK[key]}

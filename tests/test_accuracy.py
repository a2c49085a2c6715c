"""Fails when accuracy on a few composed scenes and the real recordings is worse than `accuracy.json` says.

After a change that moves the figures on purpose, run this with UPDATE_ACCURACY=1 and commit them.
"""

import json
import os
from pathlib import Path

import pytest

from bench.scoring import pooled, replay, tally

COMMITTED = Path(__file__).with_name("accuracy.json")
SCENES = ("meeting", "overlap", "crossing", "arriving", "glancing", "noisy")
# What another processor or library version may add, by rounding differently.
SLACK = {"track_error_%": 0.5, "id_switches": 1, "position_p50_cm": 0.2, "position_p95_cm": 0.6, "speaker_error_%": 1.5}


@pytest.mark.parametrize("group", ["scenes", "scenes without models", "real recordings"])
def test_accuracy_is_as_committed(group, scene, shared, monkeypatch, tmp_path):
    if group == "real recordings":
        folders = sorted(shared.glob("data/microphones/*"))
    else:
        folders = [scene(*SCENES).parent / name for name in SCENES]
    if group == "scenes without models":
        monkeypatch.setenv("EDGE_AVLOC_MODELS", str(tmp_path))
    figures = pooled(tally(folder, replay(folder)) for folder in folders)
    figures = {key: round(figures[key], 2) for key in SLACK if figures[key] is not None}
    committed = json.loads(COMMITTED.read_text())
    if os.environ.get("UPDATE_ACCURACY"):
        COMMITTED.write_text(json.dumps(committed := committed | {group: figures}, indent=2) + "\n")
    assert not {key: figures[key] for key, value in committed[group].items() if figures[key] > value + SLACK[key]}

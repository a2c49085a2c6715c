"""`edge-avloc demo`: its score, its view, and the whole of it."""

import io
import os
import re

import msgspec
import pytest
from rich.console import Console

from edge_avloc.demo import Scene
from edge_avloc.demo.score import Score
from edge_avloc.demo.top_view import top_view
from edge_avloc.messages import Health, Person, Snapshot
from tests.support import edge_avloc

SCENE = Scene(unseen_voice=True)


def told_the_truth(t, shift_m=0.0):
    people = [
        Person(
            true.id, "seen" if true.visible else "heard",
            (true.position_m[0] + shift_m, *true.position_m[1:]) if true.visible else None,
            None, None, true.azimuth_deg, None, true.speaking, float(true.speaking), 0.0, None, None,
        )
        for true in SCENE.truth(t)
    ]  # fmt: skip
    return Snapshot(
        run_id="0", seq=0, t=t, t_unix=None, compute_ms=1.0, speaker=next(p.id for p in people if p.speaking),
        look_at=None, head=None, robot_speaking=False, people=people,
        health=Health("ok", "ok", "yunet", "silero", 0, []),
    )  # fmt: skip


def test_the_score_counts_each_kind_of_mistake():
    score = Score(SCENE)
    score.add(told_the_truth(2.0, shift_m=0.03))
    score.add(msgspec.structs.replace(told_the_truth(14.5, shift_m=0.03), speaker=1))
    score.add(told_the_truth(2.0, shift_m=0.7))
    assert all(text in str(score) for text in ("6 of 9 times", "3 false", "3.0 cm", "1 of 3 windows", "0.0 degrees"))


def test_the_top_view_fits_a_small_terminal_with_left_on_the_left():
    console = Console(file=io.StringIO(), width=80)
    console.print(top_view(SCENE, told_the_truth(2.0)))
    lines = console.file.getvalue().splitlines()
    (talker_row, talker), (robot_row, robot) = (
        next((row, line.index(mark)) for row, line in enumerate(lines) if mark in line) for mark in ("((1))", "[o o]")
    )
    assert talker < robot and talker_row < robot_row and len(lines) < 23
    assert "Hello there" in lines[-1] and "…" not in "".join(lines)


@pytest.mark.parametrize("with_models", [True, False])
def test_the_demo_follows_its_conversation(request, tmp_path, with_models):
    folder = request.getfixturevalue("shared") / "data/models" if with_models else tmp_path
    result = edge_avloc("demo", "--fast", env=os.environ | {"EDGE_AVLOC_MODELS": str(folder)})
    assert result.returncode == 0, result.stderr
    assert "SPEAKS" in result.stdout and "\x1b" not in result.stdout
    found, speaker = (int(right) / int(total) for right, total in re.findall(r"(\d+) of (\d+)", result.stdout))
    assert found > 0.9 and speaker > 0.8
    assert float(re.search(r"([\d.]+) cm", result.stdout)[1]) < 5
    assert "with 0 false reports" in result.stdout

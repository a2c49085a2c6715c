"""`examples/reachy_mini.py`, on a stand-in for the SDK."""

import importlib.util
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from tests.ros import reachy_stand_in
from tests.support import ROOT


@pytest.fixture
def example(monkeypatch):
    for name in ("reachy_mini", "reachy_mini.utils"):
        monkeypatch.setitem(sys.modules, name, reachy_stand_in)
    spec = importlib.util.spec_from_file_location("example", ROOT / "examples/reachy_mini.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_run_as_a_script_it_finds_the_sdk_of_its_own_name(tmp_path, monkeypatch):
    (tmp_path / "reachy_mini.py").write_text("raise SystemExit('the SDK')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    result = subprocess.run([sys.executable, ROOT / "examples/reachy_mini.py"], capture_output=True, text=True)
    assert result.stderr == "the SDK\n"


def test_the_head_s_pose_is_reported_with_our_signs(example):
    pose = reachy_stand_in.create_head_pose(roll=5, pitch=20, yaw=90)
    mini = SimpleNamespace(get_current_head_pose=lambda: pose, T_head_cam=reachy_stand_in.ReachyMini.T_head_cam)
    *angles_deg, lens_m = example.head_pose(mini)
    assert angles_deg == pytest.approx([90, -20, 5])
    assert lens_m == pytest.approx([0.0045, 0.0585, 0.033], abs=0.001)


def test_the_robot_looks_at_whoever_speaks(example, scene, capsys):
    mini = reachy_stand_in.ReachyMini(scene("meeting"))
    example.ReachyMini = lambda connection_mode: mini
    example.time = SimpleNamespace(monotonic=lambda: 100 + mini.media.t)
    example.main()
    errors_deg = mini.media.aim_errors_deg()
    assert len(errors_deg) > 100
    assert np.median(errors_deg) < 4
    assert np.percentile(errors_deg, 90) < 10  # half the way to the next person
    assert capsys.readouterr().out.count("Turning to person") >= 3

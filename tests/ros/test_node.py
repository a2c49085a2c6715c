"""`edge-avloc ros`. What needs ROS is in `on_dds.py`, which runs here in a sandbox."""

import subprocess
import sys

import pytest

from bench.ros_sandbox import sandboxed, what_is_missing
from edge_avloc.commands.cli import build_parser
from tests.support import ROOT, assert_refused, edge_avloc, need


@pytest.mark.parametrize("group", ["TestRelay", "TestEstimator"])
def test_over_real_dds(group, request):
    missing = what_is_missing()
    need(not missing, missing)
    if group == "TestEstimator":
        request.getfixturevalue("shared")
    command = sandboxed(sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"tests/ros/on_dds.py::{group}")
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr


def test_without_ros_the_command_says_how_to_get_it(tmp_path, monkeypatch):
    (tmp_path / "rclpy.py").write_text("raise ModuleNotFoundError(\"No module named 'rclpy'\")")  # hides a real one
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{ROOT}")
    assert_refused(edge_avloc("ros"), "No module named 'rclpy'", "setup.bash", "3.12 for Jazzy")


def test_a_launch_file_s_arguments_all_reach_ros():
    words = ["--log-level", "warn", "--ros-args", "-r", "__node:=head", "--params-file", "/tmp/x", "-r", "a:=b"]
    assert build_parser().parse_args(["ros", "--ros-args", *words]).ros_args == words
    assert build_parser().parse_args(["ros", "--ros-args"]).ros_args == []


def test_nothing_else_imports_ros():
    users = [path for path in (ROOT / "edge_avloc").rglob("*.py") if "rclpy" in path.read_text()]
    assert {path.parent.name for path in users} == {"ros"}

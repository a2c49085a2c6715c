"""Runs a command with the ROS that `.ci/ros` sets up, on a loopback, a shared memory and processes of its own."""

import os
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
SETUP = CACHE / f"edge-avloc-test-ros-{sys.implementation.cache_tag}/setup.sh"
UNSHARE = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
ENTER = """
ip link set lo up && mount -t tmpfs none /dev/shm && . "$0" &&
ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST ROS_LOG_DIR=/dev/shm/log IN_ROS_SANDBOX=1 "$@"
"""


def sandboxed(*command):
    return [*UNSHARE, "sh", "-c", ENTER, str(SETUP), *map(str, command)]


def is_inside():
    return "IN_ROS_SANDBOX" in os.environ


def what_is_missing():
    if not SETUP.exists():
        return "a ROS 2 for tests, which `bash .ci/ros` sets up"
    if subprocess.run(sandboxed("true"), capture_output=True).returncode:
        return "`ip`, and leave to make namespaces with `unshare`"
    return None

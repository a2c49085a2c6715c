"""`edge-avloc ros`: the ROS 2 node."""

import sys

from edge_avloc.errors import InputError


def main(ros_args: list[str]) -> None:
    try:
        from edge_avloc.ros.node import run
    except ImportError as error:
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise InputError(
            f"ROS 2 cannot be imported: {cause}. Install it (docs.ros.org), run `source /opt/ros/*/setup.bash`, and "
            f"use its Python: 3.10 for Humble, 3.12 for Jazzy. This is {sys.version.split()[0]}. See docs/ros.md."
        ) from None
    run(ros_args)

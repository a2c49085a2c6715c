"""The ROS 2 node. No other part of the package imports ROS.

`node` holds the loop. Snapshots come from `relay` (a `Client`) or from `estimator` (a `Localizer`, fed by `cameras`
and `sound`), and go out through `outputs`. `body` tells either of them how the robot moves.
"""

"""The head's pose, from reports as robots send them and from the turns that a picture would show."""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from edge_avloc.messages import BasePose, Control, HeadPose, NeckPose
from edge_avloc.monitors.poses import PoseMonitor
from edge_avloc.observations.seen import Turn
from edge_avloc.rig.geometry import wrap_degrees
from edge_avloc.robot.state import ECHO_S, Robot


def turned(yaw_deg, pitch_deg=0.0, roll_deg=0.0):
    return Rotation.from_euler("ZYX", [yaw_deg, -pitch_deg, roll_deg], degrees=True)


def sweeping(t):
    return 35 * math.sin(1.3 * t), 12 * math.sin(2.1 * t)


def snapping(t):
    """To and fro by 40 degrees, at 200 degrees a second."""
    return float(np.interp(t % 3, [0.9, 1.1, 2.4, 2.6], [0, 40, 40, 0])), 0.0


def run(neck, reports, seconds=9.0, base=lambda t: 0.0, seed=0, scale=1.0):
    """`reports(start_t, end_t)` gives a window's messages. Returns the robot, its faults, and each window's errors in
    degrees: of the heading, and of the neck's yaw."""
    robot, monitor, rng, errors = Robot(), PoseMonitor(), np.random.default_rng(seed), []

    def attitude(t):
        return turned(base(t)) * turned(*neck(t))

    for end_t in np.arange(0.12, seconds, 0.12):
        robot.hear_from(reports(end_t - 0.12, end_t), end_t)
        t = end_t - 0.04
        x, y, z = (attitude(t - 0.12).inv() * attitude(t)).apply([1, 0, 0])
        robot.look(t, Turn(*(scale * np.array([math.atan2(y, x), math.asin(z)]) + rng.normal(0, 0.001, 2)).tolist()))
        monitor.update(robot)
        ahead, head = robot.pose(t).rotation[:, 0], robot.head(t) or HeadPose(0.0)
        errors.append((math.degrees(math.dist(ahead, attitude(t).apply([1, 0, 0]))), abs(head.yaw_deg - neck(t)[0])))
    return robot, monitor.faults, np.array(errors)


def stream(pose, rate_hz=20, late_s=0.0, until_t=math.inf, message=lambda yaw, pitch: {"head": NeckPose(yaw, pitch)}):
    def reports(start_t, end_t):
        times = np.arange(math.floor(start_t * rate_hz) + 1, math.floor(end_t * rate_hz) + 1) / rate_hz
        return [Control(t, **message(*np.round(pose(t - late_s), 2).tolist())) for t in times if t < until_t]

    return reports


@pytest.mark.parametrize("neck", [sweeping, snapping])
@pytest.mark.parametrize(("rate_hz", "late_s"), [(5, 0.1), (10, 0.2), (30, 0.06), (100, 0.0)])
def test_late_poses_are_bridged_by_the_picture_and_their_delay_is_learnt(neck, rate_hz, late_s):
    robot, faults, errors = run(neck, stream(neck, rate_hz, late_s), scale=1.04)
    assert not faults and robot.neck.delay_s == pytest.approx(late_s, abs=0.04)
    assert np.ptp(np.percentile(errors[25:, 0], [5, 95])) < 2.5 and np.percentile(errors[25:, 1], 95) < 2


def test_with_no_reports_the_picture_alone_keeps_the_world_still():
    robot, faults, errors = run(sweeping, lambda *_: [])
    assert not faults and robot.head(9.0) is None and np.ptp(errors[:, 0]) < 3


@pytest.mark.parametrize(
    ("wrong", "codes", "words"),
    [
        (lambda yaw, pitch: (math.radians(yaw), math.radians(pitch)), {"pose_in_radians"}, "radians"),
        (lambda yaw, pitch: (-yaw, pitch), {"pose_reversed"}, "`yaw_deg`"),
        (lambda yaw, pitch: (yaw, -pitch), {"pose_reversed"}, "`pitch_deg`"),
    ],
)
def test_a_wrong_unit_or_sign_is_named_and_mended(wrong, codes, words):
    _, faults, errors = run(sweeping, stream(lambda t: wrong(*sweeping(t)), late_s=0.05))
    assert set(faults) == codes and words in next(iter(faults.values()))
    assert errors[35:, 1].max() < 2.5


def test_a_reporter_that_dies_is_named_and_the_picture_speaks_for_it():
    _, faults, errors = run(sweeping, stream(sweeping, until_t=4))
    assert set(faults) == {"pose_reports_stopped"} and errors[45:].max() < 4


def test_two_reporters_are_named():
    measured, commanded = stream(sweeping, 20), stream(lambda t: (0.0, 0.0), 7)
    assert set(run(sweeping, lambda *span: measured(*span) + commanded(*span))[1]) == {"two_pose_reporters"}


@pytest.mark.parametrize("reports_base", [False, True])
def test_turning_on_the_wheels_is_turning_and_is_not_the_neck_s_doing(reports_base):
    def base(t):
        return float(np.interp(t, [2, 3.5, 6, 7], [0, 60, 60, 10]))

    neck = stream(lambda t: (0.0, 0.0))
    wheels = stream(lambda t: [base(t)], late_s=0.1, message=lambda yaw: {"base": BasePose(0, 0, yaw)})
    _, faults, errors = run(lambda t: (0, 0), lambda *span: neck(*span) + wheels(*span) * reports_base, base=base)
    assert not faults and errors[:, 0].max() < (3 if reports_base else 12) and errors[-5:, 1].max() < 0.5


def test_a_small_jump_in_odometry_turns_nothing():
    wheels = stream(lambda t: [15.0 * (t > 3)], message=lambda yaw: {"base": BasePose(0, 0, yaw)})
    assert run(lambda t: (0, 0), wheels)[2][-20:, 0].max() < 1


def test_a_person_stays_put_while_the_head_pans_tilts_and_rolls_and_the_base_drives():
    def truth(t):
        """The base's yaw crosses 180 degrees, and its odometry starts far from zero."""
        yaw_deg = 60 * np.sin(t)
        lenses_m = tuple(turned(yaw_deg).apply([0.07, 0, 1.2]))
        neck = NeckPose(yaw_deg, 20 * np.cos(2 * t), 15 * np.sin(3 * t), lenses_m)
        return neck, BasePose(40 + 0.5 * t, np.sin(t) - 7, wrap_degrees(50 * t))

    robot, person_m, places_m = Robot(), np.array([42.0, -6.0, 0.3]), []
    for now_t in np.arange(0, 6, 0.02):
        robot.hear_from([Control(now_t, *truth(now_t))], now_t)
        t = max(now_t - 0.05, 0)  # a frame is older than the newest message, and falls between two
        neck, base = truth(t)
        on_base_m = turned(base.yaw_deg).inv().apply(person_m - [base.x_m, base.y_m, 0]) - neck.position_m
        places_m.append(
            robot.pose(t).to_world(turned(neck.yaw_deg, neck.pitch_deg, neck.roll_deg).inv().apply(on_base_m))
        )
    assert np.ptp(places_m, axis=0).max() < 0.003


def test_a_reset_of_the_odometry_moves_nobody():
    robot = Robot()
    for t, base in enumerate([(5, 5, 90), (5, 5.1, 90), (0, 0, 0), (0.1, 0, 0)]):
        robot.hear_from([Control(0.1 * t, base=BasePose(*base))], 0.1 * t)
    assert [robot.pose(t).origin[0] for t in (0, 0.1, 0.2, 0.3)] == pytest.approx([0, 0.1, 0.1, 0.2])
    assert (robot.pose(0.3).yaw, robot.pose(0.3).origin[1]) == pytest.approx((0, 0))


def test_the_neck_is_interpolated_the_short_way_and_then_held():
    robot = Robot()
    assert robot.head(0.0) is None
    robot.hear_from([Control(2.0, NeckPose(-170, 10)), Control(1.0, NeckPose(170, 0))], 2.0)
    assert (wrap_degrees(robot.head(1.75).yaw_deg), robot.head(1.75).pitch_deg) == pytest.approx((-175, 7.5))
    assert robot.turn_rate(1.5) == pytest.approx(np.radians(np.hypot(20, 10)), rel=0.01)
    robot.hear_from([], 100.0)
    assert robot.head(100.0) == HeadPose(-170, 10) and robot.turn_rate(100.0) == 0


def test_the_robot_is_audible_until_its_echo_has_died():
    robot = Robot()
    robot.hear_from([Control(1.0, robot_speaking=True), Control(1.05, robot_speaking=False)], 1.1)
    times = (0.99, 1.02, 1.04 + ECHO_S, 1.06 + ECHO_S)
    assert [robot.is_speaking(t) for t in times] == [False, True, False, False]
    assert [robot.is_audible(t) for t in times] == [False, True, True, False]

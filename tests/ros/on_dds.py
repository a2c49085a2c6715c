"""The node as a robot meets it, over real DDS. `test_node.py` runs this in the sandbox of `bench/ros_sandbox.py`."""

import json
import math
import shutil
import time
from contextlib import closing
from importlib.util import find_spec

import cv2
import msgspec
import numpy as np
import pytest
import zmq
from geometry_msgs.msg import PointStamped
from hri_msgs.msg import IdsList
from nav_msgs.msg import Odometry
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, JointState
from std_msgs.msg import Bool, Float32, String
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker, MarkerArray

from bench.live_head import VirtualHead
from bench.ros_robot import OPTICAL_FRAME, START_T, Drivers, Robot, image, jpeg, odometry
from bench.scoring import pooled, replay, tally
from edge_avloc.messages import Control, Health, Person, Snapshot
from edge_avloc.ros.stamps import seconds
from tests.support import assert_refused, edge_avloc, need

OK, WARN, ERROR = range(3)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
OUTPUTS = {
    "/edge_avloc/speaker": PointStamped,
    "/edge_avloc/markers": MarkerArray,
    "/tf": TFMessage,
    "/humans/persons/tracked": IdsList,
    "/humans/voices/tracked": IdsList,
}
BOOTED_UNIX_T = 1.8e9  # the made-up service's clock starts here


def xyz(point):
    return [point.x, point.y, point.z]


def person(number, position_m=None, azimuth_deg=0.0, spoke=False):
    state, spoke_t = "seen" if position_m else "heard", 1.0 if spoke else None
    return Person(number, state, position_m, None, None, azimuth_deg, None, spoke, float(spoke), 0.0, None, spoke_t)


class Service:
    """The service's two sockets, with people of the test's choosing."""

    def __init__(self, folder):
        self._context = zmq.Context()
        self._publisher, self._control = self._context.socket(zmq.PUB), self._context.socket(zmq.PULL)
        self._publisher.bind(f"ipc://{folder}/publish")
        self._control.bind(f"ipc://{folder}/control")
        self.ros_args = ["-p", f"publish:=ipc://{folder}/publish", "-p", f"control:=ipc://{folder}/control"]
        self.seq, self.reports = 0, []

    def send(self, people=(), speaker=None):
        self.seq += 1
        t, health = self.seq * 0.12, Health("ok", "ok", "yunet", "silero", 0, [])
        unused = {"compute_ms": 1.0, "look_at": None, "head": None, "robot_speaking": False, "health": health}
        snapshot = Snapshot(
            run_id="5be0c7a1",
            seq=self.seq,
            t=t,
            t_unix=BOOTED_UNIX_T + t,
            speaker=speaker,
            people=list(people),
            **unused,
        )
        self._publisher.send(msgspec.json.encode(snapshot))

    def show(self, robot, people=(), speaker=None, topics=("/edge_avloc/markers", "/humans/persons/tracked")):
        """Repeats a snapshot until the same one is the newest on all `topics`, and returns its stamp."""
        first_t = BOOTED_UNIX_T + (self.seq + 0.5) * 0.12

        def common_t():
            stamps = {seconds(header_of(robot.heard[topic][-1]).stamp) if robot.heard[topic] else 0 for topic in topics}
            return len(stamps) == 1 and min(stamps) > first_t and min(stamps)

        return robot.wait_for(common_t, lambda: self.send(people, speaker))

    def reported(self, part):
        while self._control.poll(0):
            self.reports.append(msgspec.json.decode(self._control.recv(), type=Control))
        return [report for report in self.reports if getattr(report, part) is not None]

    def close(self):
        self._context.destroy(linger=0)


def header_of(message):
    """Of the message, or of the first in an array."""
    return getattr(message, "markers", getattr(message, "transforms", [message]))[0].header


def frames(folder):
    """(time, pixels) of a recording."""
    video = cv2.VideoCapture(str(folder / "video.avi"))
    while (pixels := video.read()[1]) is not None:
        yield START_T + video.get(cv2.CAP_PROP_POS_MSEC) / 1000, pixels


def human_topics(robot):
    published = robot.node.get_publisher_names_and_types_by_node("edge_avloc", "/")
    return {name.removeprefix("/humans/") for name, _ in published if name.startswith("/humans/")}


class TestRelay:
    @pytest.fixture
    def service(self, tmp_path):
        with closing(Service(tmp_path)) as service:
            yield service

    def test_every_topic_agrees_with_the_snapshot_and_lets_people_go(self, service):
        with Robot(*service.ros_args, "-p", "frame_id:=head_link") as robot:
            for topic, kind in OUTPUTS.items():
                robot.listen(topic, kind)
            robot.wait_for(lambda: "Waiting for the service" in robot.statuses.get("service", (0, ""))[1])

            talker, listener = person(1, (2.0, -0.5, 0.1), spoke=True), person(2, (1.0, 0.4, -0.2))
            voice = person(3, azimuth_deg=90.0, spoke=True)
            t = service.show(robot, [talker, listener, voice], speaker=1, topics=OUTPUTS)
            speaker, markers, tf, persons, voices = (robot.heard[topic][-1] for topic in OUTPUTS)
            robot.wait_for(lambda: any(abs(each["t_unix"] - t) < 1e-5 for each in robot.snapshots))
            assert [each["id"] for each in robot.newest["people"]] == [1, 2, 3]
            assert {each.header.frame_id for each in (speaker, *markers.markers, *tf.transforms)} == {"head_link"}
            assert xyz(speaker.point) == [2.0, -0.5, 0.1]
            assert {each.child_frame_id: xyz(each.transform.translation) for each in tf.transforms} == {
                "person_p1_5be0": [2.0, -0.5, 0.1],
                "person_p2_5be0": [1.0, 0.4, -0.2],
                "voice_p1_5be0": [2.0, -0.5, 0.1],
                "voice_p3_5be0": pytest.approx([0.0, 1.5, 0.0]),
            }
            drawn = {(marker.ns, marker.id): marker for marker in markers.markers}
            assert xyz(drawn["faces", 2].pose.position) == [1.0, 0.4, -0.2]
            assert xyz(drawn["speaker", 1].points[1]) == [2.0, -0.5, 0.1]
            assert xyz(drawn["voices", 3].points[1]) == pytest.approx([0.0, 1.5, 0.0])
            assert (persons.ids, voices.ids) == (["p1_5be0", "p2_5be0", "p3_5be0"], ["p1_5be0", "p3_5be0"])

            late = {  # as libhri subscribes, once it has read the lists
                "persons/p1_5be0/anonymous": (Bool(data=True), LATCHED),
                "persons/p1_5be0/voice_id": (String(data="p1_5be0"), LATCHED),
                "persons/p2_5be0/location_confidence": (Float32(data=1.0), 1),
                "persons/p3_5be0/location_confidence": (Float32(data=0.0), 1),
                "voices/p3_5be0/is_speaking": (Bool(data=True), 1),
            }
            for topic, (message, qos) in late.items():
                robot.listen(f"/humans/{topic}", type(message), qos)
            robot.wait_for(
                lambda: all(message in robot.heard[f"/humans/{topic}"] for topic, (message, _) in late.items()),
                lambda: service.send([talker, listener, voice], speaker=1),
            )

            t = service.show(robot, [listener], topics=list(OUTPUTS)[1:])
            speaker, markers, tf, persons, voices = (robot.heard[topic][-1] for topic in OUTPUTS)
            assert seconds(speaker.header.stamp) < t
            assert markers.markers[0].action == Marker.DELETEALL
            assert {marker.id for marker in markers.markers[1:]} == {2}
            assert [each.child_frame_id for each in tf.transforms] == ["person_p2_5be0"]
            assert (persons.ids, voices.ids) == (["p2_5be0"], [])

            robot.wait_for(lambda: not robot.heard["/humans/persons/tracked"][-1].ids)  # the service has stopped
            robot.wait_for(lambda: robot.statuses["service"][0] == ERROR and "health" not in robot.statuses)

    def test_passers_by_leave_no_publishers_and_ctrl_c_is_clean(self, service, tmp_path):
        with (tmp_path / "log").open("w") as log, Robot(*service.ros_args, output=log) as robot:
            robot.listen("/humans/persons/tracked", IdsList)
            tracked = robot.heard["/humans/persons/tracked"]
            for first in range(0, 500, 10):
                crowd = [person(number, (2.0, 0.0, 0.0), spoke=True) for number in range(first, first + 10)]
                service.show(robot, crowd, topics=["/humans/persons/tracked"])
            assert len({name for each in tracked for name in each.ids}) == 500

            stayer = person(500, (1.0, 0.0, 0.0))
            lists = {"persons/tracked", "persons/known", "voices/tracked"}
            own = {"persons/p500_5be0/anonymous", "persons/p500_5be0/location_confidence"}
            robot.wait_for(lambda: human_topics(robot) == lists | own, lambda: service.send([stayer]))
            assert robot.interrupt() == 0
        assert "Traceback" not in (tmp_path / "log").read_text()

    def test_the_robot_s_own_topics_reach_the_service_on_its_clock(self, service, tmp_path):
        joints = "yaw_joint: pan\n    pitch_joint: tilt\n    roll_joint: -lean"
        (tmp_path / "parameters.yaml").write_text(f"/**:\n  ros__parameters:\n    {joints}\n")
        launched = ["--ros-args", "--params-file", tmp_path / "parameters.yaml", "-r", "odom:=/base/odom"]
        with Robot(*service.ros_args, *launched) as robot:
            robot.advertise("/joint_states", JointState, qos_profile_sensor_data)
            robot.advertise("/base/odom", Odometry)
            robot.advertise("/robot_speaking", Bool, LATCHED)
            robot.publishers["/robot_speaking"].publish(Bool(data=True))
            robot.wait_for_subscriptions()
            assert robot.statuses["/base/odom"][0] == WARN
            robot.wait_for(lambda: robot.snapshots, service.send)

            def send(topic, message):
                robot.send(topic, message, BOOTED_UNIX_T + 7.0)

            pan_and_tilt = JointState(name=["tilt", "pan"], position=[math.radians(10), math.radians(30)])
            robot.wait_for(
                lambda: "joint lean" in robot.statuses["/joint_states"][1], lambda: send("/joint_states", pan_and_tilt)
            )
            lean = JointState(name=["lean"], position=[math.radians(5)])
            neck = robot.wait_for(lambda: service.reported("head"), lambda: send("/joint_states", lean))[0]
            assert (neck.t, *msgspec.structs.astuple(neck.head)[:3]) == pytest.approx((7, 30, -10, -5), abs=1e-5)
            base = robot.wait_for(lambda: service.reported("base"), lambda: send("/base/odom", odometry(1, 2, 135)))[0]
            assert (base.t, *msgspec.structs.astuple(base.base)) == pytest.approx((7, 1, 2, 135), abs=1e-5)

            assert robot.wait_for(lambda: service.reported("robot_speaking"))[-1].robot_speaking
            robot.publishers["/robot_speaking"].publish(Bool(data=False))
            robot.wait_for(lambda: not service.reported("robot_speaking")[-1].robot_speaking)
            robot.publishers["/robot_speaking"].publish(Bool(data=True))
            robot.wait_for(lambda: service.reported("robot_speaking")[-1].robot_speaking)
            robot.node.destroy_publisher(robot.publishers["/robot_speaking"])
            robot.wait_for(lambda: not service.reported("robot_speaking")[-1].robot_speaking)

    @pytest.mark.parametrize(
        ("words", "phrase"),
        [
            (["-p", "image_transport:=theora"], "raw, compressed"),
            (["-p", "frame_id:=5"], "`frame_id` is of the wrong type"),
            (["-p", "rig:=/no/such/rig.toml"], "/no/such/rig.toml"),
            (["rig:", "x"], "ROS refuses its arguments"),
        ],
    )
    def test_wrong_arguments_are_refused(self, words, phrase):
        assert_refused(edge_avloc("ros", "--ros-args", *words), phrase)


class TestEstimator:
    def test_a_rough_scene_scores_as_its_replay_does(self, rough, tmp_path):
        folder = rough("sweeping")
        drivers = Drivers(folder, tmp_path)
        with Robot(*drivers.ros_args, "-p", "use_sim_time:=true") as robot:
            robot.advertise("/clock", Clock)
            robot.listen("/tf_static", TFMessage, LATCHED)
            robot.listen("/edge_avloc/speaker", PointStamped)
            drivers.connect(robot)
            drivers.play(robot)
            mount = robot.wait_for(lambda: robot.heard["/tf_static"])[-1].transforms[0]
            snapshots, points = robot.snapshots, robot.heard["/edge_avloc/speaker"]

        ours = pooled([tally(folder, [snapshot | {"t": snapshot["t"] - START_T} for snapshot in snapshots])])
        replayed = pooled([tally(folder, replay(folder))])
        for measure in ("track_error_%", "speaker_error_%", "look_error_%", "position_p50_cm"):
            assert ours[measure] == pytest.approx(replayed[measure], abs=3), measure

        assert (mount.header.frame_id, mount.child_frame_id) == (OPTICAL_FRAME, points[0].header.frame_id)
        turn = Rotation.from_quat([*xyz(mount.transform.rotation), mount.transform.rotation.w])
        ahead_and_left = turn.apply([2.0, 0.5, 0.0]) + xyz(mount.transform.translation)
        assert ahead_and_left == pytest.approx([drivers.calibration.baseline_m / 2 - 0.5, 0.0, 2.0], abs=0.003)
        placed = {round(seconds(point.header.stamp), 3): xyz(point.point) for point in points}
        pairs = [
            (placed[round(snapshot["t"], 3)], each["position_m"])
            for snapshot in snapshots[:-2]
            for each in snapshot["people"]
            if each["id"] == snapshot["speaker"] and each["position_m"]
        ]
        assert len(pairs) > 50
        assert all(point == position_m for point, position_m in pairs)

    def test_topics_that_never_start_or_stop_are_named_within_a_second(self, rough, tmp_path):
        drivers = Drivers(rough("sweeping"), tmp_path, compressed=True)
        left, right = "/left/image_raw/compressed", "/right/image_raw/compressed"
        with Robot(*drivers.ros_args, "-p", "use_sim_time:=true") as robot:
            robot.wait_for(lambda: robot.statuses)
            for topic in (left, right, "/left/camera_info", "/audio_stamped", "/joint_states", "/clock"):
                level, message = robot.statuses[topic]
                assert level == WARN and message.startswith(f"Waiting for {topic}")
            robot.advertise("/clock", Clock)
            drivers.connect(robot)

            drivers.play(robot, until_s=2.0)
            robot.wait_for(lambda: robot.statuses.get("health", [WARN])[0] == OK)
            assert {topic for topic, (level, _) in robot.statuses.items() if level != OK} <= {"/clock"}
            assert robot.newest["people"]

            drivers.play(robot, 2.0, 2.8, without=[right, "/joint_states"])  # 0.2 s are left for the next check
            robot.wait_for(lambda: robot.statuses[right][0] == robot.statuses["/joint_states"][0] == ERROR)
            assert robot.statuses[right][1] == f"{right} has stopped. Check its driver."
            assert robot.statuses["/audio_stamped"][0] == OK

            first_run = robot.newest["run_id"]  # the bag loops
            drivers.play(robot, until_s=0.2)
            robot.wait_for(lambda: robot.newest["run_id"] != first_run)
            drivers.play(robot, 0.2, 2.0)
            robot.wait_for(lambda: robot.newest["people"] and robot.statuses[right][0] == OK)

    def test_wrong_messages_are_explained_and_the_other_sense_carries_on(self, rough, tmp_path):
        drivers = Drivers(rough("sweeping"), tmp_path)
        remaps = ["-r", "left/image_raw:=/zed/left/image_rect", "-r", "right/image_raw:=/zed/right/image_rect"]
        with Robot(*drivers.ros_args, *remaps, "-p", "use_sim_time:=true") as robot:
            blocks = [block for _, topic, block in drivers.messages(0.0, 2.0) if topic == "/audio_stamped"]
            robot.advertise("/audio_stamped", type(blocks[0]))
            robot.advertise("/zed/left/camera_info", CameraInfo, LATCHED)
            robot.advertise("/zed/left/image_rect", Image)
            robot.publishers["/zed/left/camera_info"].publish(CameraInfo())
            robot.wait_for_subscriptions()
            robot.advertise("/zed/right/image_rect", String)
            robot.advertise("/clock", Clock)
            robot.publishers["/zed/left/image_rect"].publish(Image())
            for topic, phrase in {
                "/zed/left/camera_info": "not calibrated",
                "/zed/left/image_rect": "no stamps",
                "/zed/right/image_rect": "carries String, not Image",
            }.items():
                robot.wait_for(lambda: phrase in robot.statuses[topic][1])  # noqa: B023

            for block in blocks[:50]:
                robot.publishers["/audio_stamped"].publish(block)
            robot.wait_for(lambda: robot.newest["t"] > START_T, lambda: robot.set_clock(time.monotonic()))
            robot.wait_for(
                lambda: robot.statuses.get("health", [OK])[0] == ERROR, lambda: robot.set_clock(time.monotonic())
            )
            assert robot.newest["health"]["camera"] == "lost"

            for block in blocks[50:]:  # as if the driver sent half as many channels
                block.audio.data = block.audio.data[: len(block.audio.data) // 2]
                robot.publishers["/audio_stamped"].publish(block)
            robot.wait_for(
                lambda: "not 4 channels of S16LE" in robot.statuses["/audio_stamped"][1],
                lambda: robot.set_clock(time.monotonic()),
            )

    def test_a_depth_camera_s_picture_serves_alone_until_depths_match_it(self, rough, tmp_path):
        (tmp_path / "rig.toml").write_text('[camera]\nkind = "depth"\nfov_deg = 77\n')
        pairs, wall_mm = frames(rough("sweeping")), np.full((240, 320), 1900, np.uint16)
        with Robot("-p", f"rig:={tmp_path}/rig.toml", "-p", "use_sim_time:=true") as robot:
            for topic, kind in {"/image_raw": Image, "/depth/image_raw": Image, "/clock": Clock}.items():
                robot.advertise(topic, kind)
            robot.wait_for_subscriptions()

            def send(depth_late_s=None):
                t, pair = next(pairs)
                robot.set_clock(t)
                robot.send("/image_raw", image(pair[:, :640], "bgr8"), t)
                if depth_late_s is not None:
                    robot.send("/depth/image_raw", image(wall_mm, "16UC1"), t + depth_late_s)

            robot.wait_for(lambda: robot.newest.get("people"), send)
            assert robot.statuses["/depth/image_raw"][0] == WARN
            assert robot.statuses["/camera_info"][0] == OK
            robot.wait_for(lambda: "synchronise" in robot.statuses["/image_raw"][1], lambda: send(0.02))
            robot.wait_for(lambda: robot.statuses["/image_raw"][0] == OK, lambda: send(0.005))

    def test_a_side_by_side_pair_uses_the_rig_s_own_calibration(self, rough, tmp_path):
        folder, topic = rough("sweeping"), "/usb/image_raw/compressed"
        (tmp_path / "rig.toml").write_text(f'[camera]\ncalibration = "{folder}/stereo.yml"\n')
        parameters = ["-p", f"rig:={tmp_path}/rig.toml", "-p", "side_by_side:=true", "-p", "use_sim_time:=true"]
        with Robot(*parameters, "-r", f"image_raw:={topic}") as robot:
            robot.advertise(topic, CompressedImage, qos_profile_sensor_data)
            robot.wait_for_subscriptions()
            sent = (robot.send(topic, jpeg(pair), t) for t, pair in frames(folder))
            first = robot.wait_for(lambda: robot.newest.get("people"), lambda: next(sent))[0]
        truths = map(json.loads, (folder / "truth.jsonl").read_text().splitlines())
        truth = min(truths, key=lambda truth: abs(START_T + truth["t"] - robot.newest["t"]))
        assert min(math.dist(first["position_m"], each["position_m"]) for each in truth["people"]) < 0.5

    def test_sound_from_the_rig_s_device_is_put_on_ros_time(self, scene, tmp_path):
        need(shutil.which("pulseaudio") and find_spec("pyaudio"), "pulseaudio and PyAudio")
        (tmp_path / "ears.toml").write_text("[microphones]\npositions_m = [[0, 0.08, 0], [0, -0.08, 0]]\n")
        with (
            closing(VirtualHead(scene("meeting"))) as head,
            Robot("-p", f"rig:={tmp_path}/ears.toml", env=head.env) as robot,
        ):
            robot.listen("/edge_avloc/speaker", PointStamped)
            started_t = time.time()
            point = robot.wait_for(lambda: robot.heard["/edge_avloc/speaker"])[0]
            assert started_t < seconds(point.header.stamp) < time.time()
            robot.wait_for(lambda: "sound device" in robot.statuses and robot.statuses["sound device"][0] == OK)
            head.set("microphones", "unplug")
            robot.wait_for(lambda: robot.statuses["sound device"][0] == ERROR)
            robot.wait_for(lambda: robot.newest["health"]["microphones"] == "lost")
            assert robot.interrupt() == 0

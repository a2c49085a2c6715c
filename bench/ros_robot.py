"""The rest of a ROS robot: it starts `edge-avloc ros`, plays recordings to it as drivers would, and listens."""

import array
import heapq
import json
import math
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from operator import itemgetter
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import rclpy
import soundfile
import tomlkit
from audio_common_msgs.msg import AudioDataStamped
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from rclpy.qos import ReliabilityPolicy
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, JointState
from std_msgs.msg import Bool, String

from edge_avloc.rig.calibration import load_calibration
from edge_avloc.rig.settings import load_rig
from edge_avloc.ros.stamps import stamp_at

PATIENCE_S = 120.0  # the node may have to compile its kernels, on a busy machine
OPTICAL_FRAME = "camera_optical_frame"
START_T = 1.7e9  # of simulated time
PROMPT_REPAIR = {"FASTDDS_DEFAULT_PROFILES_FILE": str(Path(__file__).with_name("ros_prompt_repair.xml"))}
AHEAD_S = 0.24  # how far simulated time may run ahead of the node's last snapshot


class Robot:
    """`heard[topic]` holds what has arrived on each topic that is listened to."""

    def __init__(self, *ros_args, output=None, env=None, dds=PROMPT_REPAIR):
        self._context = rclpy.Context()
        with mock.patch.dict(os.environ, dds):  # for the drivers alone: the node runs as installed
            self._context.init()
            self.node = rclpy.create_node("robot", context=self._context)
        self.heard, self.publishers, self._subscriptions = defaultdict(list), {}, {}
        self.listen("/diagnostics", DiagnosticArray)
        self.listen("/edge_avloc/snapshot", String)
        command = [sys.executable, "-m", "edge_avloc", "ros", "--ros-args", *map(str, ros_args)]
        self.process = subprocess.Popen(command, stdout=output, stderr=output, env=env)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.node.destroy_node()
        self._context.shutdown()

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(PATIENCE_S)

    def listen(self, topic, kind, qos=1000):
        self._subscriptions[topic] = self.node.create_subscription(kind, topic, lambda _: None, qos)

    def advertise(self, topic, kind, qos=100):
        self.publishers[topic] = self.node.create_publisher(kind, topic, qos)

    def receive(self):
        for topic, subscription in self._subscriptions.items():
            while taken := subscription.handle.take_message(subscription.msg_type, False):
                self.heard[topic].append(taken[0])

    def wait_for(self, condition, meanwhile=lambda: None, period_s=0.02):
        deadline_t = time.monotonic() + PATIENCE_S
        while True:
            self.receive()
            if result := condition():
                return result
            assert self.process.poll() is None, "The node has ended."
            assert time.monotonic() < deadline_t, f"Waited in vain. The diagnostics are {self.statuses}."
            meanwhile()
            time.sleep(period_s)

    def wait_for_subscriptions(self):
        """Until the node has fitted its subscription to each of this robot's publishers."""

        def is_fitted(topic, publisher):
            offered = publisher.qos_profile.reliability
            taken = {each.qos_profile.reliability for each in self.node.get_subscriptions_info_by_topic(topic)}
            return publisher.get_subscription_count() and (topic == "/clock" or taken == {ReliabilityPolicy(offered)})

        self.wait_for(lambda: self.statuses and all(is_fitted(*item) for item in self.publishers.items()))

    def send(self, topic, message, t):
        message.header.stamp = stamp_at(t)
        self.publishers[topic].publish(message)

    def set_clock(self, t):
        self.publishers["/clock"].publish(Clock(clock=stamp_at(t)))

    @property
    def statuses(self):
        """The newest level and message, by what each is about."""
        newest = self.heard["/diagnostics"][-1].status if self.heard["/diagnostics"] else []
        return {status.name.partition(": ")[2]: (ord(status.level), status.message) for status in newest}

    @property
    def snapshots(self):
        return [json.loads(text.data) for text in self.heard["/edge_avloc/snapshot"]]

    @property
    def newest(self):
        texts = self.heard["/edge_avloc/snapshot"]
        return json.loads(texts[-1].data) if texts else {"t": -math.inf}


class Drivers:
    """A recording, as the messages of a camera, a sound card, a neck and a base."""

    def __init__(self, folder, scratch, *, compressed=False, fps=None, block_s=0.02):
        self._folder, self._compressed, self._fps, self._block_s = folder, compressed, fps, block_s
        rig = load_rig(folder / "rig.toml")
        self._kind = rig.camera.kind
        self._sides = ["/left", "/right"] if self._kind == "stereo" else [""]
        self._samples, self._rate_hz = soundfile.read(folder / "audio.wav", dtype="int16", always_2d=True)
        events = folder / "events.jsonl"
        self._events = [json.loads(line) for line in events.read_text().splitlines()] if events.exists() else []
        video = cv2.VideoCapture(str(folder / "video.avi"))
        size = int(video.get(cv2.CAP_PROP_FRAME_WIDTH)) // len(self._sides), int(video.get(cv2.CAP_PROP_FRAME_HEIGHT))
        self.calibration = load_calibration(rig).fitted_to(size)
        self._infos = _camera_infos(self.calibration)
        self.ros_args = ["-p", f"rig:={self._write_rig(scratch)}", "-p", "sound_from:=topic"]
        self.ros_args += ["-p", "image_transport:=compressed"] * compressed
        if any("head" in event for event in self._events):
            self.ros_args += ["-p", "yaw_joint:=head_pan", "-p", "pitch_joint:=head_tilt"]

    def connect(self, robot):
        """Returns once the node has the calibration, and hears every driver."""
        kinds = {topic: type(message) for _, topic, message in self.messages(0.0, 0.001)}
        if any("robot_speaking" in event for event in self._events):
            kinds["/robot_speaking"] = Bool
        for topic, kind in kinds.items():
            robot.advertise(topic, kind)
        robot.wait_for_subscriptions()
        infos = {f"{side}/camera_info": info for side, info in zip(self._sides, self._infos)}
        robot.wait_for(
            lambda: all(robot.statuses[topic][1] == "Receiving." for topic in infos),
            lambda: [robot.publishers[topic].publish(info) for topic, info in infos.items()],
        )

    def messages(self, from_s=0.0, until_s=math.inf, start_t=START_T):
        """(time, topic, message), in the order in which drivers would send them."""
        streams = self._pictures(until_s), self._sound(until_s), self._reports(until_s)
        for t, topic, message in heapq.merge(*streams, key=itemgetter(0)):
            if t >= from_s:
                if hasattr(message, "header"):
                    message.header.stamp = stamp_at(start_t + t)
                yield start_t + t, topic, message

    def play(self, robot, from_s=0.0, until_s=math.inf, *, without=()):
        """In simulated time, as fast as the node answers."""
        clock_t = -math.inf
        for t, topic, message in self.messages(from_s, until_s):
            if t >= clock_t + 0.04:
                robot.set_clock(clock_t := t)
                ahead_s = AHEAD_S + 0.6 * bool(without)  # the node waits a while for a sense that has stopped
                if t > START_T + from_s + ahead_s:
                    robot.wait_for(lambda: robot.newest["t"] >= clock_t - ahead_s, period_s=0.005)  # noqa: B023
            if topic not in without:
                robot.publishers[topic].publish(message)

    def play_live(self, robot, until_s=math.inf):
        for t, topic, message in self.messages(0.0, until_s, time.time() + 0.1):
            time.sleep(max(0.0, t - time.time()))
            robot.publishers[topic].publish(message)
            if topic.endswith("camera_info"):
                robot.receive()

    def _write_rig(self, scratch):
        """The recording's own, with no word of the lenses."""
        tables = tomlkit.loads((self._folder / "rig.toml").read_text()).unwrap()
        tables["camera"] = {"kind": self._kind}
        tables["microphones"] |= {"rate_hz": self._rate_hz, "channel_count": self._samples.shape[1]}
        (scratch / "rig.toml").write_text(tomlkit.dumps(tables))
        return scratch / "rig.toml"

    def _pictures(self, until_s):
        video = cv2.VideoCapture(str(self._folder / "video.avi"))
        own_fps, index, count = video.get(cv2.CAP_PROP_FPS), -1, 0
        while (t := count / (self._fps or own_fps)) < until_s:
            count += 1
            while index < round(t * own_fps):
                index, (is_read, pixels) = index + 1, video.read()
                if not is_read:
                    return
            for side, info, picture in zip(self._sides, self._infos, np.hsplit(pixels, len(self._sides))):
                yield t, f"{side}/camera_info", info
                if self._compressed:
                    yield t, f"{side}/image_raw/compressed", jpeg(picture)
                else:
                    yield t, f"{side}/image_raw", image(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB), "rgb8")
            if self._kind == "depth":
                depth_mm = cv2.imread(str(self._folder / f"depth/{index:06}.png"), cv2.IMREAD_UNCHANGED)
                yield t, "/depth/image_raw", image(depth_mm, "16UC1")

    def _sound(self, until_s):
        count = round(self._block_s * self._rate_hz)
        for first in range(0, len(self._samples), count):
            if (t := first / self._rate_hz) >= until_s:
                return
            block = AudioDataStamped()
            block.audio.data = array.array("B", self._samples[first : first + count].tobytes())
            yield t, "/audio_stamped", block

    def _reports(self, until_s):
        for event in self._events:
            if (t := event["t"]) >= until_s:
                return
            if head := event.get("head"):
                angles = [0.3, -math.radians(head.get("pitch_deg", 0.0)), math.radians(head["yaw_deg"])]
                yield t, "/joint_states", JointState(name=["elbow", "head_tilt", "head_pan"], position=angles)
            if base := event.get("base"):
                yield t, "/odom", odometry(**base)
            if "robot_speaking" in event:
                yield t, "/robot_speaking", Bool(data=event["robot_speaking"])


def image(pixels, encoding):
    height, width = pixels.shape[:2]
    data = array.array("B", pixels.tobytes())
    message = Image(height=height, width=width, encoding=encoding, step=len(data) // height, data=data)
    message.header.frame_id = OPTICAL_FRAME
    return message


def odometry(x_m, y_m, yaw_deg):
    message = Odometry()
    pose, half = message.pose.pose, math.radians(yaw_deg) / 2
    pose.position.x, pose.position.y = float(x_m), float(y_m)
    pose.orientation.z, pose.orientation.w = math.sin(half), math.cos(half)
    return message


def jpeg(pixels):
    data = array.array("B", cv2.imencode(".jpg", pixels)[1].tobytes())
    message = CompressedImage(format="bgr8; jpeg compressed bgr8", data=data)
    message.header.frame_id = OPTICAL_FRAME
    return message


def _camera_infos(calibration):
    """As ROS's camera_calibration would write them."""
    lenses, (width, height) = calibration.lenses, calibration.size
    turns, projections = [np.eye(3)], [np.column_stack([lenses[0].matrix, np.zeros(3)])]
    if calibration.second:
        terms = [each for lens in lenses for each in (lens.matrix, lens.distortion)]
        rectified = cv2.stereoRectify(
            *terms, calibration.size, calibration.rotation, calibration.translation_m[:, None]
        )
        turns, projections = rectified[:2], rectified[2:4]
    return [
        CameraInfo(
            width=width,
            height=height,
            distortion_model="plumb_bob",
            d=lens.distortion.tolist(),
            k=lens.matrix.ravel().tolist(),
            r=turn.ravel().tolist(),
            p=projection.ravel().tolist(),
        )
        for lens, turn, projection in zip(lenses, turns, projections)
    ]


def played(folder, scratch, **options):
    """The node's snapshots of a recording, on the recording's clock."""
    drivers = Drivers(folder, scratch, **options)
    with Robot(*drivers.ros_args, "-p", "use_sim_time:=true", "--log-level", "error") as robot:
        robot.advertise("/clock", Clock)
        drivers.connect(robot)
        drivers.play(robot)
        return [snapshot | {"t": snapshot["t"] - START_T} for snapshot in robot.snapshots]

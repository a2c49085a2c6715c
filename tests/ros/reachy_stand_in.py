"""A Reachy Mini in the room of a recording, with the SDK's calls, units and axes. Its clock is made up."""

import json
import math
import queue
from types import SimpleNamespace

import cv2
import numpy as np
import soundfile
from scipy.spatial.transform import Rotation

from edge_avloc.rig.calibration import load_calibration
from edge_avloc.rig.settings import load_rig

STEP_S, FRAME_STEPS = 0.02, 5  # the SDK gives local programs 10 frames a second
LAG_S = 0.08  # from the exposure to the program, which is not what the example guesses
OPTICAL_AXES = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])
ROOM = Rotation.from_euler("ZY", [15, -12], degrees=True).as_matrix()  # the recording's camera looks left and up


def create_head_pose(roll=0, pitch=0, yaw=0):
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("xyz", [roll, pitch, yaw], degrees=True).as_matrix()
    return pose


class Media:
    """Pictures are the recording's, turned as the head is. When it ends, someone presses Ctrl-C."""

    def __init__(self, folder, head_pose):
        self.t, self.turns, self._head_pose = 0.0, [], head_pose
        self._video, self._index = cv2.VideoCapture(str(folder / "video.avi")), 0
        self._samples, self._rate_hz = soundfile.read(folder / "audio.wav", dtype="float32")
        self._truth = [json.loads(line) for line in (folder / "truth.jsonl").read_text().splitlines()]
        calibration = load_calibration(load_rig(folder / "rig.toml"))
        lens, size = calibration.first, calibration.size
        self._straight = cv2.initUndistortRectifyMap(
            lens.matrix, lens.distortion, None, lens.matrix, size, cv2.CV_16SC2
        )
        self.camera = SimpleNamespace(K=lens.matrix, D=np.zeros(5), resolution=size)
        self.audio = True
        self._blocks, self._holds_block = queue.Queue(), False

    def talkers(self, t):
        """The direction of each, from the robot's base."""
        people = self._truth[min(round(t / self._truth[1]["t"]), len(self._truth) - 1)]["people"]
        places = {each["id"]: ROOM @ each["position_m"] for each in people if each["speaking"]}
        return {talker: place / np.linalg.norm(place) for talker, place in places.items()}

    def get_frame(self):
        count = round(STEP_S * self._rate_hz)
        block = self._samples[len(self.turns) * count :][:count, 0]
        if len(block) < count:
            raise KeyboardInterrupt
        self.turns.append(self._head_pose()[:3, :3])
        self.t = len(self.turns) * STEP_S
        self._blocks.put(np.column_stack([block, block]))
        self._blocks.join()
        if len(self.turns) % FRAME_STEPS:
            return None
        while self._index <= (self.t - LAG_S) * self._video.get(cv2.CAP_PROP_FPS) + 0.5:
            self._index += self._video.grab()
        size, matrix = self.camera.resolution, self.camera.K
        picture = cv2.remap(self._video.retrieve()[1][:, : size[0]], *self._straight, cv2.INTER_LINEAR)
        turn = OPTICAL_AXES.T @ self.turns[-1 - round(LAG_S / STEP_S)].T @ ROOM @ OPTICAL_AXES
        return cv2.warpPerspective(picture, matrix @ turn @ np.linalg.inv(matrix), size, borderValue=(90, 90, 90))

    def get_audio_sample(self):
        if self._holds_block:
            self._blocks.task_done()
        try:
            block = self._blocks.get(timeout=STEP_S)
        except queue.Empty:
            block = None
        self._holds_block = block is not None
        return block

    def get_DoA(self):
        """From a line of microphones: 0 is to the left, and pi to the right."""
        for direction in self.talkers(self.t).values():
            return math.acos(direction @ self._head_pose()[:3, 1]), True
        return math.pi / 2, False

    def get_input_audio_samplerate(self):
        return self._rate_hz

    def start_recording(self):
        pass

    def aim_errors_deg(self, after_s=1.5):
        """How far the head looks past each talker who has had the floor alone for `after_s`."""
        errors = []
        for step, turn in enumerate(self.turns):
            t = step * STEP_S
            talkers = self.talkers(t)
            lately = {frozenset(self.talkers(max(0.0, t - ago_s))) for ago_s in np.arange(0, after_s, 0.25)}
            if t > after_s and len(talkers) == len(lately) == 1:
                (direction,) = talkers.values()
                errors.append(math.atan2(np.linalg.norm(np.cross(direction, turn[:, 0])), direction @ turn[:, 0]))
        return np.degrees(errors)


class ReachyMini:
    T_head_cam = np.block([[OPTICAL_AXES, np.array([[0.0437], [0.0], [0.0512]])], [np.array([0.0, 0.0, 0.0, 1.0])]])

    def __init__(self, folder):
        self._pose = np.eye(4)
        self.media = Media(folder, self.get_current_head_pose)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def enable_motors(self):
        pass

    def wake_up(self):
        pass

    def get_current_head_pose(self):
        return self._pose

    def set_target(self, head):
        self._pose = head

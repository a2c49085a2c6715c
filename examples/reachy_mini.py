"""Makes a Reachy Mini look at whoever speaks. See docs/reachy_mini.md; it has not yet met a real robot.

python examples/reachy_mini.py
"""

import math
import sys
import threading
import time
from contextlib import suppress

if __name__ == "__main__":
    sys.path.append(sys.path.pop(0))  # or this file, which has the SDK's name, would be imported in its place

import numpy as np
from reachy_mini import ReachyMini
from reachy_mini.utils import create_head_pose

from edge_avloc import Localizer

SPEED_DEG_S = 90.0
REACH_DEG = np.array([150.0, 30.0])  # of yaw and of pitch, inside what the body and the neck allow
CAMERA_DELAY_S = 0.05  # frames carry no time, so this is a guess
BEARING_PERIOD_S = 0.1  # each reading is a request over USB
LONGEST_STEP_S = 0.1  # so that the head does not leap after a pause


def calibration_of(camera):
    """The SDK's matrix treats its 16:9 pictures as the whole sensor squeezed. They are a crop, with square pixels."""
    matrix, (width, height) = camera.K.copy(), camera.resolution
    matrix[1, 1] = matrix[0, 0]
    return {"image_width": width, "image_height": height, "camera_matrix": matrix, "distortion_coefficients": camera.D}


def head_pose(mini):
    """Yaw, pitch, roll and the lens's place. The SDK's axes are ours, but its pitch is positive down."""
    pose = mini.get_current_head_pose()
    yaw, roll = math.atan2(pose[1, 0], pose[0, 0]), math.atan2(pose[2, 1], pose[2, 2])
    pitch = math.atan2(pose[2, 0], math.hypot(pose[0, 0], pose[1, 0]))
    return math.degrees(yaw), math.degrees(pitch), math.degrees(roll), (pose @ mini.T_head_cam)[:3, 3]


def listen(media, localizer, stop):
    """In a thread of its own, since the SDK hands out sound in small blocks and waits for each."""
    rate_hz = media.get_input_audio_samplerate()
    while not stop.is_set():
        if (block := media.get_audio_sample()) is not None:
            localizer.push_sound(block, time.monotonic() - len(block) / rate_hz, rate_hz)


def report_bearing(media, localizer):
    if reading := media.get_DoA():
        angle, is_speech = reading  # radians: 0 is to the left, and pi to the right
        localizer.report_bearing(90 - math.degrees(angle), is_speech, t=time.monotonic())


def look_at_speakers(mini, localizer):
    aim_deg = goal_deg = np.array(head_pose(mini)[:2])
    speaker, last_t, bearing_t = None, time.monotonic(), 0.0
    while True:
        frame = mini.media.get_frame()  # waits for up to 20 ms, which sets this loop's pace
        now_t = time.monotonic()
        localizer.report_pose(*head_pose(mini), t=now_t)
        if frame is not None:
            localizer.push_frame(frame, now_t - CAMERA_DELAY_S)
        if now_t - bearing_t >= BEARING_PERIOD_S:
            report_bearing(mini.media, localizer)
            bearing_t = now_t

        for snapshot in localizer.poll(now_t):
            if target := snapshot.look_at:
                goal_deg = np.clip((target.yaw_deg, target.pitch_deg), -REACH_DEG, REACH_DEG)
                if snapshot.speaker != speaker:
                    speaker = snapshot.speaker
                    print(f"Turning to person {speaker}, at {target.yaw_deg:+.0f} degrees", flush=True)

        step_deg = SPEED_DEG_S * min(now_t - last_t, LONGEST_STEP_S)
        aim_deg, last_t = aim_deg + np.clip(goal_deg - aim_deg, -step_deg, step_deg), now_t
        mini.set_target(head=create_head_pose(yaw=aim_deg[0], pitch=-aim_deg[1]))  # the body follows by itself


def main():
    with ReachyMini(connection_mode="localhost_only") as mini, suppress(KeyboardInterrupt):
        media = mini.media
        if not (media.camera and media.audio):
            raise SystemExit(
                "The SDK gives no camera or no sound. Start its daemon with media, and without --no-media."
            )
        if not media.get_DoA():
            print("The sound board gives no bearing, so only people in view are found. It needs firmware 2.1.0.")
        localizer = Localizer(
            camera={"kind": "single"},
            microphones={"positions_m": [[0, 0, 0]]},  # the board mixes its four into one processed sound
            calibration=[calibration_of(media.camera)],
        )
        mini.enable_motors()
        mini.wake_up()
        media.start_recording()
        stop = threading.Event()
        listener = threading.Thread(target=listen, args=(media, localizer, stop))
        listener.start()
        try:
            look_at_speakers(mini, localizer)
        finally:
            stop.set()
            listener.join()


if __name__ == "__main__":
    main()

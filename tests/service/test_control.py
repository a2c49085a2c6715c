"""Control messages: their dates, their mistakes, and the lapse of `robot_speaking`."""

import json
import random

import pytest

from edge_avloc.messages import Control, NeckPose
from edge_avloc.service.control import ControlInbox
from edge_avloc.windows.window import Window


def window(inbox, end_t):
    inbox.fill(filled := Window(end_t))
    return filled


def test_messages_are_dated_and_wait_for_their_window():
    inbox = ControlInbox()
    inbox.receive(b'{"head": {"yaw_deg": 1}}', 100.05)
    inbox.receive(b'{"t": 100.2, "head": {"yaw_deg": 3}}', 100.06)
    inbox.receive(b'{"t": 99.9, "robot_speaking": false}', 100.07)
    assert window(inbox, 100.12).controls == [Control(99.9, robot_speaking=False), Control(100.05, NeckPose(1))]
    assert window(inbox, 100.24).controls == [Control(100.2, NeckPose(3))]


def test_the_robots_speech_lapses_unless_repeated():
    inbox = ControlInbox()
    inbox.receive(b'{"robot_speaking": true}', 100)
    assert len(window(inbox, 101).controls) == 1
    inbox.receive(b'{"robot_speaking": true}', 120)
    assert [control.robot_speaking for control in window(inbox, 149.9).controls] == [True]
    assert window(inbox, 150.02).controls == [Control(150.02, robot_speaking=False)]
    assert window(inbox, 200).controls == []


def test_the_robot_speaks_while_any_sender_says_so():
    inbox = ControlInbox()
    said = [("a", True), (None, True), ("b", False), (None, False), ("c", True), ("a", False)]
    for sender, speaking in said:
        inbox.receive(json.dumps({"robot_speaking": speaking, "sender": sender}).encode(), 100)
    assert window(inbox, 101).controls == [Control(100, robot_speaking=True)] * len(said)
    inbox.receive(b'{"robot_speaking": true}', 120)
    assert window(inbox, 131).controls == [Control(120, robot_speaking=True)]  # c's mark has lapsed
    inbox.receive(b'{"robot_speaking": false}', 132)
    assert window(inbox, 133).controls == [Control(132, robot_speaking=False)]


@pytest.mark.parametrize(
    ("data", "phrase"),
    [
        (b"hello", "malformed"),
        (b'{"head": {"yaw": 1}}', "unknown field `yaw`"),
        (b'{"head": {"yaw_deg": NaN}}', "malformed"),
        (b'{"\xff": 1}', "malformed"),
        (b'{"\\u001b[2J\\n": 1}', r"\x1b[2J\n"),
        (b'{"t": 1798862400.0, "robot_speaking": true}', "another clock"),
        (b'{"t": 0, "robot_speaking": true}', "another clock"),
        (b" " * 4096 + b"{}", "over 4 kB"),
    ],
)
def test_a_bad_message_is_dropped_and_named_for_a_while(data, phrase):
    inbox = ControlInbox()
    inbox.receive(data, 100)
    filled = window(inbox, 100.1)
    assert filled.controls == [] and len(filled.warnings) == 1 and phrase in filled.warnings[0]
    assert window(inbox, 110).warnings == []


def test_a_flood_stays_bounded_and_hides_neither_speech_nor_the_newest_pose():
    inbox, chance = ControlInbox(), random.Random(0)
    inbox.receive(b'{"robot_speaking": true}', 100)
    for count in range(5000):
        good = json.dumps({"head": {"yaw_deg": count}}).encode()
        inbox.receive(good[: chance.randrange(len(good))] + chance.randbytes(chance.randrange(4)), 100.01)
        inbox.receive(good, 100.01)
    filled = window(inbox, 100.1)
    assert len(filled.controls) < 1000 and len(filled.warnings) == 1
    assert filled.controls[0].robot_speaking and filled.controls[-1].head.yaw_deg == 4999

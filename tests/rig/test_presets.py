"""The presets agree with their own files, and `edge-avloc init` leads from each to a running head."""

import ctypes
import ctypes.util
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from edge_avloc.commands.cli import build_parser
from edge_avloc.commands.init import next_steps
from edge_avloc.rig.calibration import load_calibration
from edge_avloc.rig.presets import FOLDER, fill_preset, list_presets
from edge_avloc.rig.settings import load_rig
from tests.support import assert_refused, edge_avloc, need


def load(folder, text):
    (folder / "my rig.toml").write_text(text)
    return load_rig(folder / "my rig.toml")


@pytest.mark.parametrize("name", list_presets())
def test_each_preset_loads_stays_on_loopback_and_has_its_files(tmp_path, name):
    text = fill_preset(name, [], [])
    rig = load(tmp_path, text)
    assert rig.network.publish.startswith("tcp://127.0.0.1:") and rig.network.control.startswith("tcp://127.0.0.1:")
    assert rig.camera.kind == "stereo" or load_calibration(rig).fitted_to((1280, 720)).size
    named = [Path(path.rstrip(".")) for path in re.findall(re.escape(str(FOLDER)) + r"\S+", text)]
    assert named and all(path.is_file() for path in named)
    if rig.microphones.device:
        sharing = next(path for path in named if path.parent.name == "alsa").read_text()
        assert all(f"pcm.{device} " in sharing for device in re.findall(r"head_[a-z]+", text))
        assert rig.microphones.channels_needed <= int(re.search(r"channels (\d+)", sharing)[1])
        assert rig.microphones.playback_channel == (5 if "Mic Array v2.0" in sharing else None)


@pytest.mark.parametrize("name", list_presets())
def test_the_next_steps_are_commands_that_suit_the_head(tmp_path, name):
    rig = load(tmp_path, fill_preset(name, [], []))
    steps = [build_parser().parse_args(shlex.split(step)[1:]).module for step in next_steps(rig)]
    assert ("calibrate_camera" in steps) == (rig.camera.kind == "stereo")
    assert ("run" in steps) == (rig.camera.kind != "depth")
    assert "calibrate_microphones" not in steps or len(rig.microphones.channels) > 1


@pytest.mark.parametrize("name", list_presets())
def test_the_steps_make_the_folders_and_install_the_tools_that_they_use(name):
    text = fill_preset(name, [], [])
    assert all("install -D" in line for line in text.splitlines() if "/etc/alsa/conf.d" in line)
    assert "dfu.py" not in text or "apt install python3-usb python3-click" in text
    assert "dfu-util" not in text or "Capture Switch' on,on,on,on,on,on" in text
    assert "--sync" not in text or "camera-sync-route" in text


@pytest.mark.parametrize("path", sorted(FOLDER.glob("alsa/*.conf")), ids=lambda path: path.stem)
def test_alsa_reads_the_sharing_files_and_gives_every_program_the_whole_buffer(path):
    need(library := ctypes.util.find_library("asound"), "libasound2")
    alsa, tree, file = ctypes.CDLL(library), ctypes.c_void_p(), ctypes.c_void_p()
    assert alsa.snd_config_top(ctypes.byref(tree)) == 0
    assert alsa.snd_input_stdio_open(ctypes.byref(file), bytes(path), b"r") == 0
    assert alsa.snd_config_load(tree, file) == 0

    def integer(key):
        node, value = ctypes.c_void_p(), ctypes.c_long()
        assert alsa.snd_config_search(tree, f"pcm.head_microphones.{key}".encode(), ctypes.byref(node)) == 0
        assert alsa.snd_config_get_integer(node, ctypes.byref(value)) == 0
        return value.value

    assert integer("max_periods") < 0 and integer("slave.buffer_size") / integer("slave.rate") >= 0.3


# The socket calls of libcamera's sync client and server.
SYNC = """
from socket import *
group = "239.255.255.250"
client = socket(AF_INET, SOCK_DGRAM)
client.setsockopt(IPPROTO_IP, IP_ADD_MEMBERSHIP, inet_aton(group) + inet_aton("0.0.0.0"))
client.bind(("", 10000))
socket(AF_INET, SOCK_DGRAM).sendto(b"in step", (group, 10000))
print(client.recv(99).decode())
"""


def test_the_route_lets_cameras_keep_in_step_on_a_board_with_no_network():
    def without_network(*commands):
        script = " && ".join(["ip link set lo up", *commands])
        words = ["unshare", "--map-root-user", "--net", "sh", "-c", script]
        return subprocess.run(words, capture_output=True, text=True, timeout=60)

    if not (shutil.which("unshare") and shutil.which("ip") and without_network().returncode == 0):
        pytest.skip("needs iproute2, and leave to make a network namespace")
    route = re.search(r"ExecStart=(.*)", (FOLDER / "network/camera-sync-route.service").read_text())[1]
    cameras = shlex.join([sys.executable, "-c", SYNC])
    assert "OSError" in without_network(cameras).stderr
    assert without_network(route, cameras).stdout == "in step\n"


def test_a_preset_takes_the_only_device_and_offers_several(tmp_path):
    for name in ("usb", "webcam"):
        rig = load(tmp_path, fill_preset(name, ["/dev/v4l/by-id/one"], ['A "quoted"\\ card']))
        assert (rig.camera.device, rig.microphones.device) == ("/dev/v4l/by-id/one", 'A "quoted"\\ card')
    text = fill_preset("usb", ["/dev/one", "/dev/two"], ["first", "second"])
    assert '# device = "/dev/two"' in text and load(tmp_path, text).microphones.device is None


def test_init_lists_writes_and_overwrites_nothing(tmp_path):
    listing = edge_avloc("init", cwd=tmp_path)
    assert all(name in listing.stdout for name in list_presets()) and not listing.stderr
    assert_refused(edge_avloc("init", "pi5-csi", cwd=tmp_path), "`pi5-csi-i2s`")
    assert not any(tmp_path.iterdir())
    assert "edge-avloc doctor" in edge_avloc("init", "webcam-respeaker", cwd=tmp_path).stdout
    assert_refused(edge_avloc("init", "usb", cwd=tmp_path), "already exists")
    assert load_rig(tmp_path / "rig.toml").microphones.channels == [1, 2, 3, 4]

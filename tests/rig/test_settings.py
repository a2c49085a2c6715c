"""rig.toml, and the names of the cameras that go in it."""

import pytest

from edge_avloc.capture.camera_v4l2 import list_cameras
from edge_avloc.errors import InputError
from edge_avloc.rig.presets import fill_preset
from edge_avloc.rig.settings import EXAMPLES, TABLES, load_rig

CAMERA = '[camera]\ncalibration = "stereo.yml"\n'
MICROPHONES = "[microphones]\npositions_m = [[0, 0.1, 0], [0, -0.1, 0]]\n"


def load(tmp_path, text):
    (tmp_path / "rig.toml").write_bytes(text.encode())
    return load_rig(tmp_path / "rig.toml")


@pytest.mark.parametrize(
    ("text", "cause", "remedy"),
    [
        (CAMERA + "device = 0", "camera.device", '"/dev/video0"'),
        (CAMERA + 'device = " "', "blank", '"/dev/video0"'),
        (CAMERA + 'device = ["a", "b", "c"]', "length <= 2", "left and right"),
        (CAMERA + 'device = ["a", "a"]', "are the same", "only once"),
        (CAMERA + 'device = "a"\ncommand = "b"', "both", "Remove one"),
        (CAMERA + 'command = "rpicam-vid"', "`size` and a `format`", "[640, 480]"),
        (CAMERA + 'command = "a \'b"\nsize = [64, 64]\nformat = "GREY"', "quotation", "Finish it"),
        (CAMERA + 'format = "H264"', "'H264'", "MJPG, YUYV"),
        (CAMERA + 'size = "640x480"', "camera.size", "[640, 480]"),
        (CAMERA + "size = [8192, 480]", "<= 4096", "[640, 480]"),
        (CAMERA + "fps = 120", "camera.fps", "10 to 60"),
        (CAMERA + "fps = nan", "camera.fps", "10 to 60"),
        (CAMERA + "fsp = 30", "camera.fsp", "`camera.fps`"),
        (CAMERA + "baseline_m = 0,06", "line 3", "with a point"),
        ("[camera]\nfov_deg = 70", "for one camera", 'kind = "single"'),
        (CAMERA + 'kind = "single"\nfov_deg = 70', "both", "Remove one"),
        (CAMERA + 'kind = "single"\ndevice = ["a", "b"]', "has one `device`", "change `kind`"),
        ("[microphones]", "has no `positions_m`", "[x, y, z]"),
        ("a" + ".a" * 20_000 + " = 1", "line 1", "too many dots"),
        (CAMERA + "[" + '"a" . ' * 20_000 + "a]", "line 3", "too many dots"),
        (MICROPHONES.replace(", 0]", ", 30]"), "z is 30 m", "0.03 for 30 mm"),
        (MICROPHONES.replace("[0,", "[-8,"), "x is -8 m", "in metres"),
        ("[microphones]\npositions_m = [[0, nan, 0]]", "y is nan", "in metres"),
        (MICROPHONES + "playback_channel = 1", "a microphone's", "another"),
        (MICROPHONES + "playback_channel = 5\nchannel_count = 4", "Channel 5", "from 0"),
        ("camera = 1", "`camera` is wrong", "[camera]"),
        (MICROPHONES + "channels = [1, 1]", "[1, 1]", "different channel"),
        (MICROPHONES + "channels = [1, 2]\nchannel_count = 2", "Channel 2", "from 0"),
        (MICROPHONES.replace("0.1", "87"), "174 m apart", "in metres"),
        (MICROPHONES + 'mounting = "solid"', "'solid'", '"head" or "open"'),
        (MICROPHONES + '[network]\npublish = "127.0.0.1:5570"', "no endpoint", "tcp://ADDRESS:PORT"),
        (MICROPHONES + '[network]\ncontrol = "tcp://127.0.0.1:70000"', "no endpoint", "tcp://ADDRESS:PORT"),
        (MICROPHONES + '[network]\ncontrol = "tcp://127.0.0.1:5570"', "the same", "own port"),
        (MICROPHONES + '[network]\ntap = "tcp://127.0.0.1:5573"', "stays local", "ipc:///PATH"),
    ],
    ids=lambda text: text[-40:],
)
def test_a_mistake_is_named_with_its_remedy(tmp_path, text, cause, remedy):
    with pytest.raises(InputError) as refusal:
        load(tmp_path, text)
    assert all(phrase in str(refusal.value) for phrase in ("rig.toml", cause, remedy)), refusal.value


def test_every_key_has_an_example_for_its_errors():
    keys = {f"{name}.{key}" for name, table in TABLES.items() for key in table.__struct_fields__}
    assert set(EXAMPLES) == keys | set(TABLES)


def test_a_rig_saved_on_windows_reads_the_same(tmp_path):
    text = fill_preset("pi5-csi-i2s", [], [])
    assert load(tmp_path, "\ufeff" + text.replace("\n", "\r\n")) == load(tmp_path, text)


def test_cameras_are_named_by_serial_number_unless_they_share_one(tmp_path):
    def link(name, node):
        (tmp_path / node).touch()
        (tmp_path / "v4l" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "v4l" / name).symlink_to(tmp_path / node)
        return tmp_path / "v4l" / name

    by_serial = link("by-id/usb-Cam-video-index0", "video0")
    link("by-id/usb-Cam-video-index1", "video1")  # its metadata
    link("by-path/platform-codec-video-index0", "video10")
    first = link("by-path/platform-usb-0:1-video-index0", "video0")
    assert list_cameras(tmp_path) == [by_serial]
    second = link("by-path/platform-usb-0:2-video-index0", "video2")
    assert list_cameras(tmp_path) == [first, second]

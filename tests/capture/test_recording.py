"""Videos and recordings as people have them, made by ffmpeg, give the right pictures and samples at the right times."""

import shutil
import subprocess
import sys

import av
import cv2
import numpy as np
import pytest
import soundfile

from edge_avloc.capture.jpeg_avi import JpegAvi
from edge_avloc.capture.recording import Recording
from edge_avloc.capture.video_file import VideoFile
from edge_avloc.errors import InputError
from tests.support import need

SECONDS, CLICK_S, RATE_HZ = 3.0, 2.0, 16000
RIG = '[camera]\nkind = "single"\nfov_deg = 70\n[microphones]\npositions_m = [[0, 0, 0]]\nchannels = [1]\n'
H264 = ["-c:v", "libx264", "-pix_fmt", "yuv420p", "-crf", "10"]


def ffmpeg(*words, **options):
    need(shutil.which("ffmpeg"), "ffmpeg")
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, words)], check=True, **options)


@pytest.fixture
def folder(tmp_path):
    """Each frame's shade is three times its number, but its top left corner is red. Channel 1 has one click."""
    (folder := tmp_path / "recording").mkdir()
    frames = np.repeat(np.arange(75, dtype=np.uint8) * 3, 96 * 128 * 3).reshape(75, 96, 128, 3)
    frames[:, :32, :32] = (0, 0, 255)
    raw = ["-f", "rawvideo", "-pix_fmt", "bgr24", "-s", "128x96", "-r", 25, "-i", "-"]
    ffmpeg(*raw, "-c:v", "mjpeg", "-q:v", 2, folder / "video.avi", input=frames.tobytes())
    samples = np.random.default_rng(0).normal(0, 0.002, (round(SECONDS * RATE_HZ), 2))
    samples[round(CLICK_S * RATE_HZ) :][:4, 1] = 0.9
    soundfile.write(folder / "audio.wav", samples, RATE_HZ)
    (folder / "rig.toml").write_text(RIG)
    return folder


def filmed(folder, name, *options):
    ffmpeg("-i", folder / "video.avi", "-i", folder / "audio.wav", *options, folder.parent / name)
    return folder.parent / name


def assert_in_time(recording, tolerance_s=0.025):
    """Each picture and the click come when they were made, and nothing is called damaged."""
    windows = list(recording)
    frames = [frame for window in windows for frame in window.frames]
    for shades in ([frame.grey()[0][60, 80] for frame in frames], [frame.colour(2)[0][30, 40, 1] for frame in frames]):
        assert np.allclose(np.divide(shades, 75), [frame.t for frame in frames], atol=0.07)
    assert frames[-1].t > SECONDS - 0.15
    loudest = max((window for window in windows if window.sound), key=lambda window: window.sound.samples.max())
    click_t = loudest.end_t - 0.12 + loudest.sound.samples.argmax() / loudest.sound.rate_hz
    assert click_t == pytest.approx(CLICK_S, abs=tolerance_s)
    assert not recording.warnings
    assert not any(window.camera_lost or window.microphones_lost or window.sound_fault for window in windows)
    return frames


VIDEOS = {
    "talk.mp4": H264,
    "a: b.MOV": ["-c", "copy"],
    "talk.mkv": [*H264, "-c:a", "flac", "-ar", 44100],
    "talk.webm": ["-c:v", "libvpx", "-b:v", "1M", "-c:a", "libopus"],
    "broadcast.ts": [*H264, "-ar", 48000],
    "deep.mp4": ["-c:v", "libx264", "-pix_fmt", "yuv420p10le", "-crf", "10", "-ac", 6],
    "old.avi": [*H264, "-bf", 0, "-c:a", "pcm_u8", "-metadata", "title=caf\udce9"],  # in Latin-1
    "rate-falls.mp4": [*H264, "-vf", r"select=lt(t\,1)+not(mod(n\,3))", "-fps_mode", "vfr"],
    "frames-dropped.avi": ["-c:v", "mjpeg", "-vf", r"select=lt(t\,1)+not(mod(n\,3))", "-c:a", "copy"],
}


@pytest.mark.parametrize("name", VIDEOS)
def test_an_ordinary_video_is_one_camera_and_one_microphone_on_its_own_clock(folder, name):
    recording = Recording(filmed(folder, name, *VIDEOS[name]))
    assert recording.rig.camera.fov_deg == pytest.approx(70) and len(recording.rig.microphones.channels) == 1
    assert_in_time(recording)


def test_a_file_that_is_no_ordinary_video_is_told_apart(folder):
    for path, phrase in [(filmed(folder, "still.jpg", "-frames:v", 1), "still"), (folder / "audio.wav", "no video")]:
        with pytest.raises(InputError, match=phrase):
            Recording(path)
    assert "give its folder" in Recording(folder / "video.avi").warnings[0]


def test_sound_that_starts_later_than_the_pictures_keeps_its_place(folder):
    late = ["-itsoffset", 0.31, "-ss", 0.31, "-i", folder / "audio.wav"]
    ffmpeg("-i", folder / "video.avi", *late, "-c:v", "copy", "-c:a", "flac", folder / "late.mkv")
    assert_in_time(Recording(folder / "late.mkv"), tolerance_s=0.002)


@pytest.mark.parametrize("turn_deg", [90, 180, 270])
def test_a_phones_video_comes_as_a_player_shows_it(folder, turn_deg):
    with av.open(filmed(folder, "flat.mp4", *H264)) as flat, av.open(folder / "phone.mp4", "w") as phone:
        stream = phone.add_stream_from_template(flat.streams.video[0])
        stream.set_display_rotation(turn_deg)
        for packet in flat.demux(video=0):
            if packet.size:
                packet.stream = stream
                phone.mux(packet)
    ffmpeg("-i", folder / "phone.mp4", "-frames:v", 1, folder / "shown.png")
    recording, shown = Recording(folder / "phone.mp4"), cv2.imread(str(folder / "shown.png"))
    assert shown[0, 0, 2] < 99 and cv2.absdiff(next(iter(recording)).frames[0].colour()[0], shown).mean() < 3
    assert recording.rig.camera.fov_deg == pytest.approx(70 if turn_deg == 180 else 55.4, abs=0.1)
    assert recording.rig.microphones is None and "has no sound" in recording.warnings[0]


@pytest.mark.parametrize(("name", "options"), [("talk.mkv", H264), ("talk.mp4", [*H264, "-movflags", "faststart"])])
def test_a_video_that_is_cut_short_is_used_as_far_as_it_goes(folder, name, options):
    path = filmed(folder, name, *options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    recording = Recording(path)
    assert 5 < len(list(recording)) < 22 and "cut short" in recording.warnings[0]


@pytest.mark.parametrize("damage", ["none", "frames dropped", "cut", "cut between frames", "a hole"])
def test_an_avi_of_jpegs_reads_as_ffmpeg_reads_it(folder, damage):
    path, data = folder / "video.avi", (folder / "video.avi").read_bytes()
    middle = data.index(b"00dc", len(data) // 2)
    damaged = {"cut": data[: middle + 99], "cut between frames": data[:middle]}
    path.write_bytes((damaged | {"a hole": data[:middle] + bytes(99) + data[middle + 99 :]}).get(damage, data))
    if damage == "frames dropped":
        path = filmed(folder, "dropped.avi", *VIDEOS["frames-dropped.avi"], "-an")

    def read(reader):
        video = reader(path, (warnings := []).append)
        return [(t, jpeg.tobytes()) for t, jpeg in video], video.size, video.period_s, warnings

    assert read(JpegAvi) == read(VideoFile) and bool(read(JpegAvi)[-1]) == ("cut" in damage)


def test_a_recording_of_jpegs_does_not_load_ffmpeg(folder):
    program = "import sys, pathlib, edge_avloc.commands.replay as r; list(r.Recording(pathlib.Path(sys.argv[1])))"
    assert not subprocess.run([sys.executable, "-c", f"{program}; sys.exit('av' in sys.modules)", folder]).returncode


def test_a_folders_sound_may_be_inside_its_video_and_its_names_in_any_case(folder):
    filmed(folder, "VIDEO.MOV", "-c", "copy").rename(folder / "VIDEO.MOV")
    for name in ("audio.wav", "video.avi"):
        (folder / name).unlink()
    (folder / "rig.toml").rename(folder / "Rig.TOML")
    (folder / "Events.jsonl").write_text('{"t": 0.05, "robot_speaking": true}\n')
    assert next(iter(Recording(folder))).controls[0].robot_speaking
    assert_in_time(Recording(folder), tolerance_s=0.001)
    (folder / "EVENTS.JSONL").touch()
    with pytest.raises(InputError, match="rename one"):
        Recording(folder)


@pytest.mark.parametrize("kind", ["wav", "flac"])
def test_sound_piped_from_ffmpeg_is_whole(folder, kind):
    original = (folder / "audio.wav").rename(folder / "original.wav")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=(folder / f"AUDIO.{kind.upper()}").open("wb")) as pipe:
        ffmpeg("-i", original, "-f", kind, "-", stdout=pipe.stdin)
    assert_in_time(Recording(folder), tolerance_s=0.001)
    samples = np.concatenate([window.sound.samples for window in Recording(folder)])
    assert np.array_equal(samples[:, 0], soundfile.read(original, dtype="float32")[0][:, 1])


def test_a_flac_that_is_cut_short_says_so(folder):
    soundfile.write(flac := folder / "audio.flac", *soundfile.read(folder / "audio.wav"))
    flac.write_bytes(flac.read_bytes()[: flac.stat().st_size // 2])
    (folder / "audio.wav").unlink()
    recording = Recording(folder)
    assert list(recording)[-1].microphones_lost and "cut short" in recording.warnings[0]


def test_depth_pictures_join_their_frames_or_are_refused(folder):
    (folder / "rig.toml").write_text(RIG.replace("single", "depth"))
    (folder / "depth").mkdir()
    for index in range(1, 70):
        cv2.imwrite(str(folder / f"depth/{index:06}.png"), np.full((48, 64), 1000 + index, np.uint16))
    for picture, phrase in [
        (None, "from 0"),
        (np.ones((48, 64), np.uint8), "16-bit"),
        (np.ones((9, 9), "u2"), "align"),
    ]:
        assert picture is None or cv2.imwrite(str(folder / "depth/000000.png"), picture)
        with pytest.raises(InputError, match=phrase):
            Recording(folder)
    cv2.imwrite(str(folder / "depth/000000.png"), np.full((48, 64), 1000, np.uint16))
    recording = Recording(folder)
    depths = [frame.depth_mm() for window in recording for frame in window.frames]
    assert [depth[0, 0] for depth in depths[:70]] == list(range(1000, 1070))
    assert depths[70] is None and "lacks the pictures" in recording.warnings[0]


@pytest.mark.parametrize("step", [40, 1])
def test_frame_times_in_another_unit_are_refused(folder, step):
    (folder / "video_times.txt").write_text("".join(f"{step * index}\n" for index in range(75)))
    with pytest.raises(InputError, match="in seconds, not milliseconds or frames"):
        Recording(folder)


def test_events_on_another_clock_or_in_another_unit_are_named(folder):
    def with_events(*times):
        (folder / "events.jsonl").write_text("".join(f'{{"t": {t}, "robot_speaking": true}}\n' for t in times))
        return next(iter(Recording(folder))).warnings

    with pytest.raises(InputError, match=r"5231 to 5233.*another clock"):
        with_events(5231, 5233)
    assert "another clock" in with_events(20, 22)[0] and "another unit" in with_events(0, 2900)[0]
    assert not with_events(-1, 2) and not with_events(1, 40)  # as in a recording whose end was cut off

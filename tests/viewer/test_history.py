"""`[history]` and `record`, beside a service of each kind."""

import json
import os
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest

from edge_avloc.capture.camera import Shot
from edge_avloc.capture.recording import Recording
from edge_avloc.commands import record
from edge_avloc.errors import InputError
from edge_avloc.messages import WINDOW_S, BasePose, Control, NeckPose
from edge_avloc.rig.settings import Endpoints, History
from edge_avloc.service import history
from edge_avloc.service.tap import Tap, find_service
from tests.support import assert_refused, edge_avloc
from tests.viewer.conftest import write_rig
from tests.viewer.heads import KINDS, changed, head, offer, run, service

START_T = 1000.0


def keeping(rig, seconds):
    return changed(rig, history=History(seconds))


def play(tap, steps):
    for seq, step in enumerate(steps):
        offer(tap, step, seq, START_T + step[0].end_t, "run")


def kept(rig, last_s=600.0):
    return list(history.HistoryReader(find_service(rig.network)).windows(last_s))


def allow_bytes(monkeypatch, limit):
    monkeypatch.setattr(history, "MEMORY_SHARE", limit / os.sysconf("SC_PHYS_PAGES") / os.sysconf("SC_PAGE_SIZE"))


def replayed(folder):
    source = Recording(folder)
    return [snapshot for _, snapshot, _ in run(source.rig, source)]


def assert_same_people(found, expected):
    found, expected = (sorted(each.people, key=lambda person: person.azimuth_deg) for each in (found, expected))
    assert [(each.state, each.speaking) for each in found] == [(each.state, each.speaking) for each in expected] != []
    for person, other in zip(found, expected):
        assert person.azimuth_deg == pytest.approx(other.azimuth_deg, abs=2)
        assert person.position_m == pytest.approx(other.position_m, abs=0.15)


@pytest.mark.parametrize("kind", KINDS)
def test_the_history_of_each_kind_of_head_replays_to_the_same_people(played, network, tmp_path, kind):
    rig, steps = played(kind)
    with closing(Tap(keeping(rig, 60))) as tap:
        play(tap, steps)
        record.main(tmp_path / "out", write_rig(tmp_path, network), None, 60.0)
    snapshots = replayed(tmp_path / "out")
    assert len(snapshots) == len(steps)
    assert_same_people(snapshots[-1], steps[-1][1])


def test_it_keeps_only_the_last_seconds_with_the_poses_and_the_voice_that_held_before_them(network, tmp_path):
    rig, windows = head("sound only", tmp_path)
    rig, neck, base = (
        changed(rig, network=network),
        NeckPose(20.0, -5.0, 3.0, (0.1, 0.0, 1.0)),
        BasePose(1.0, 2.0, 30.0),
    )
    said = {0: Control(head=neck), 1: Control(base=base), 2: Control(robot_speaking=True)}
    said |= {14: Control(robot_speaking=False), 16: Control(head=NeckPose(25.0))}
    for index, control in said.items():
        windows[index] = replace(windows[index], controls=[changed(control, t=windows[index].end_t - 0.1)])
    steps = run(rig, windows)
    with closing(Tap(keeping(rig, 1.2))) as tap:
        play(tap, steps)
        result = edge_avloc("record", tmp_path / "out", "--last", 30, "--rig", write_rig(tmp_path, network))
        assert {len(kept(rig, 0.6)) for _ in range(200)} == {5}  # often, since an answer might be dropped in a race
    assert "Saved 1.2 s" in result.stdout and "keeps at most 1.2 s" in result.stderr
    saved = list(Recording(tmp_path / "out"))
    assert saved[0].controls == [Control(0.0, neck, base, True)]
    assert np.allclose([w.sound.samples for w in saved], [w.sound.samples for w in windows[-10:]], atol=1e-6)
    for again, (_, live, _) in zip(replayed(tmp_path / "out"), steps[-10:], strict=True):
        assert (again.head, again.robot_speaking) == (live.head, live.robot_speaking)
    published = [json.loads(line) for line in (tmp_path / "out/published.jsonl").read_text().splitlines()]
    assert [message["seq"] for message in published] == list(range(10, 20))


def test_it_never_takes_more_than_its_share_of_the_memory(played, monkeypatch, caplog):
    rig, steps = played("stereo")
    allow_bytes(monkeypatch, 5.5 * (steps[0][0].frames[0].pictures[0].nbytes + steps[0][0].sound.samples.nbytes))
    with closing(Tap(keeping(rig, 600))) as tap:
        play(tap, steps)
        assert [tapped.snapshot.seq for tapped in kept(rig)] == [15, 16, 17, 18, 19]
    assert caplog.text.count("The history keeps only") == 1


@pytest.mark.parametrize(
    ("pixel_format", "limit", "is_exact"), [("I420", 7e6, True), ("I420", 3e6, False), ("GREY", 3e6, False)]
)
def test_raw_pictures_are_compressed_only_where_they_would_not_fit(played, monkeypatch, pixel_format, limit, is_exact):
    rig, steps = played("single")
    window, *rest = steps[-1]
    code = cv2.COLOR_BGR2YUV_I420 if pixel_format == "I420" else cv2.COLOR_BGR2GRAY
    shot = Shot(0.0, window.frames[0].size, pixel_format, cv2.cvtColor(window.frames[0].colour()[0], code).ravel())
    frame = replace(window.frames[0], pictures=(shot.picture(),))
    allow_bytes(monkeypatch, limit)
    with closing(
        Tap(
            keeping(
                changed(rig, camera=changed(rig.camera, format=pixel_format, command="camera", size=shot.size)), 1.2
            )
        )
    ) as tap:
        play(tap, [(replace(window, end_t=step[0].end_t, frames=[frame, frame]), *rest) for step in steps])
        windows = [tapped.window for tapped in kept(rig)]
    assert [len(window.frames) for window in windows] == 10 * [1]
    psnr_db = cv2.PSNR(windows[-1].frames[0].colour()[0], frame.colour()[0])
    assert psnr_db > 35 and (psnr_db > 100) == is_exact


def test_a_rig_that_reads_lips_keeps_every_frame(played):
    rig, steps = played("webcam")
    window, *rest = steps[-1]
    with closing(Tap(keeping(rig, 60))) as tap:
        play(tap, [(replace(window, frames=3 * window.frames), *rest)])
        assert len(kept(rig)[0].window.frames) == 3


def test_a_clock_that_is_set_back_starts_it_afresh(played):
    rig, steps = played("sound only")
    with closing(Tap(keeping(rig, 60))) as tap:
        play(tap, steps)
        offer(tap, steps[0], 0, 5.0, "another run")
        assert [tapped.window.end_t for tapped in kept(rig)] == [5.0]


def test_by_default_no_picture_or_sound_is_kept_and_last_says_how_to_change_that(played, network, tmp_path):
    rig, steps = played("stereo")
    path = write_rig(tmp_path, network)
    with closing(Tap(rig)) as tap:
        play(tap, steps)
        assert not kept(rig)
        assert not os.stat(f"{find_service(rig.network)}{history.SUFFIX}").st_mode & 0o077
        assert_refused(edge_avloc("record", tmp_path / "out", "--last", 5, "--rig", path), "keep_s = 60", "restart")
    with closing(Tap(keeping(rig, 60))), pytest.raises(InputError, match="still starting"):
        record.main(tmp_path / "out", path, None, 5.0)
    for seconds, last_s, phrase in ((None, 5.0, "running service"), (None, -1.0, "above 0"), (1.0, 5.0, "one of them")):
        with pytest.raises(InputError, match=phrase):
            record.main(tmp_path / "out", path, seconds, last_s)
    assert not (tmp_path / "out").exists()


def test_record_learns_the_rig_from_a_service_that_has_no_file(played, tmp_path, no_other_service):
    rig, steps = played("webcam")
    with service(changed(rig, path=tmp_path / "none", network=Endpoints(publish="ipc://x")), steps[-3:]):
        result = edge_avloc("record", tmp_path / "out", "--seconds", 1.2)
    assert "from the service" in result.stderr
    snapshots = replayed(tmp_path / "out")
    assert len(snapshots) * WINDOW_S > 1 and snapshots[-1].people
    assert Recording(tmp_path / "out").rig.camera.fov_deg == rig.camera.fov_deg

"""Matching and faces, on real stereo photographs and on pictures with known shifts."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy import ndimage

from bench.scoring import replay
from edge_avloc.demo import Scene, windows, write_rig
from edge_avloc.pipeline import Pipeline
from edge_avloc.vision.detectors import YuNet
from edge_avloc.vision.matching import interest_points, match
from edge_avloc.windows.window import Window


def texture(rng):
    return cv2.normalize(ndimage.gaussian_filter(rng.random((80, 120)), 1.3), None, 0, 255, cv2.NORM_MINMAX)


@pytest.mark.parametrize("seed", range(8))
def test_a_shift_is_found_to_a_fraction_of_a_pixel_whatever_the_exposure(seed):
    rng = np.random.default_rng(seed)
    source, shift = texture(rng), rng.uniform(-3, 3, 2)
    target = 0.6 * ndimage.shift(source, shift[::-1], mode="nearest") + 30
    source, target = source.astype(np.uint8), target.astype(np.uint8)
    shifts = match(source, target, interest_points(source, 100, 3), (-5, 5), (-5, 5), both_ways=True)
    assert np.isfinite(shifts[:, 0]).sum() > 50 and np.abs(np.nanmedian(shifts, axis=0) - shift).max() < 0.15


def test_blank_striped_and_unrelated_pictures_give_next_to_no_matches():
    rng = np.random.default_rng(0)
    points = rng.integers(-10, 130, (300, 2))  # some off the picture
    blank, stripes = np.full((80, 120), 90, np.uint8), np.tile(np.uint8([0, 0, 0, 200, 200, 200]), (80, 20))
    for picture in (blank, stripes):
        assert np.isnan(match(picture, picture, points, (-15, 15))).all()
    first, second = (rng.integers(256, size=(80, 120), dtype=np.uint8) for _ in range(2))
    assert np.isnan(match(first, second, points, (-15, 15))).all()
    assert interest_points(blank, 10, 2).shape == (0, 2)


@pytest.mark.parametrize("name", ["Adirondack", "Piano", "PianoL", "PlaytableP", "Recycle", "Shelves"])
def test_matches_on_middlebury_are_many_and_right(shared, name):
    folder = shared / "data/stereo" / name
    left, right = (cv2.imread(str(folder / f"im{k}.png"), cv2.IMREAD_GRAYSCALE) for k in (0, 1))
    truth = np.frombuffer((folder / "disp0GT.pfm").read_bytes()[-4 * left.size :], "<f4").reshape(left.shape)[::-1]
    points = interest_points(left, 1200, 2)
    disparities = -match(left, right, points, (-80, 1), both_ways=True)[:, 0]
    kept = np.isfinite(disparities)
    around = [truth[y - 2 : y + 3, x - 2 : x + 3] for x, y in points[kept]]
    errors = np.array([np.abs(near - found).min() for near, found in zip(around, disparities[kept])])
    right_share = np.mean(errors[np.isfinite(errors)] <= 1)
    print(f"{name}: {kept.sum()} kept, {right_share:.1%} right")
    assert kept.sum() >= 500 and right_share >= 0.95


@pytest.mark.parametrize(("pair", "depth_m"), [("00", 0.92), ("09", 0.95), ("24", 0.81), ("26", 0.67), ("29", 0.77)])
def test_a_real_backlit_face_is_put_at_its_depth(shared, tmp_path, pair, depth_m):
    folder = shared / "data/chessboards/stereodepth"
    shutil.copyfile(folder / "stereo_cam.yml", tmp_path / "stereo.yml")
    (tmp_path / "rig.toml").write_text('[camera]\ncalibration = "stereo.yml"\n')
    video = cv2.VideoWriter(str(tmp_path / "video.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 25, (1280, 480))
    picture = np.hstack([cv2.imread(str(folder / f"{side}{pair}.png")) for side in ("left", "right")])
    for _ in range(50):
        video.write(picture)
    video.release()
    (person,) = replay(tmp_path)[-1]["people"]
    print(f"{pair}: {person['position_m'][0] - depth_m:+.3f} m")
    assert person["state"] == "seen" and person["position_m"][0] == pytest.approx(depth_m, abs=0.08)


def test_a_brisk_walker_is_followed_under_one_id(shared, tmp_path):
    class Brisk(Scene):
        def position_m(self, person, t):
            return np.array([2.5, 1.4 * t - 2.1, 0.1])

    scene = Brisk(people=1, seconds=2.5)
    snapshots = list(map(Pipeline(write_rig(scene, tmp_path)).step, windows(scene)))
    for snapshot in snapshots[9:]:
        (person,) = snapshot.people
        assert (person.id, person.state) == (1, "seen")
        assert person.position_m == pytest.approx(scene.position_m(0, snapshot.t), abs=0.04)


@pytest.mark.parametrize("start_t", [2.0, 2.12, 2.24])  # whichever window's picture is skipped
def test_someone_who_sets_off_at_once_beside_a_sitter_is_found_in_the_next_picture(shared, tmp_path, start_t):
    class Sudden(Scene):
        def position_m(self, person, t):
            walked_m = 1.5 * max(t - start_t, 0) * (person == 1)
            return super().position_m(person, t) + np.array([0.0, walked_m, 0.0])

    scene = Sudden(people=2, seconds=3.0)
    snapshots = list(map(Pipeline(write_rig(scene, tmp_path)).step, windows(scene)))
    for snapshot in snapshots[5:]:
        assert [(person.id, person.state) for person in snapshot.people] == [(1, "seen"), (2, "seen")]
    places_m = sorted(person.position_m[1] for person in snapshots[-1].people)
    assert places_m == pytest.approx(sorted(scene.position_m(n, 3.0)[1] for n in (0, 1)), abs=0.1)


def test_the_search_of_a_flickering_room_is_spread_over_the_windows(shared, tmp_path, monkeypatch):
    scene, detect, pixels, rng = Scene(people=2, seconds=4.0), YuNet.__call__, [], np.random.default_rng(0)

    def counted(detector, picture, *arguments, **options):
        pixels[-1] += picture[..., 0].size
        return detect(detector, picture, *arguments, **options)

    pipeline = Pipeline(write_rig(scene, tmp_path))
    monkeypatch.setattr(YuNet, "__call__", counted)
    for window in windows(scene):
        pictures = window.frames[0].colour()
        pictures[0][:60] = rng.integers(256)  # right across the ceiling
        pixels.append(0)
        people = pipeline.step(replace(window, frames=[replace(window.frames[0], pictures=tuple(pictures))])).people
    assert len(people) == 2 and sum(pixels[1:]) > 10 * YuNet.window_px
    assert max(pixels[1:]) < 1.2 * YuNet.window_px < pixels[0]


@pytest.mark.parametrize("enters_t", [5.0, 5.12, 5.24, 5.36])
def test_an_empty_room_is_seldom_decoded_whole_and_a_far_newcomer_is_still_listed_soon(shared, tmp_path, enters_t):
    class Late(Scene):
        def position_m(self, person, t):
            return np.array([3.5, -3.2 + max(t - enters_t + 1, 0), 0.1])  # at the edge of the view by `enters_t`

        def turns(self, *_):
            return []

    scene, looked_t, listed_t = Late(people=1, seconds=7.0), set(), []
    pipeline = Pipeline(write_rig(scene, tmp_path))
    for window in windows(scene):
        listed_t += [window.end_t] * len(pipeline.step(window).people)
        looked_t.add(pipeline.seen.t)
    assert sum(2 < t < 4.5 for t in looked_t) <= 2  # of five pictures
    assert listed_t[0] < enters_t + 0.8


def test_a_camera_that_freezes_in_an_empty_room_is_reported_soon(shared, tmp_path):
    scene, frame = Scene(people=0, seconds=5.6), None
    pipeline = Pipeline(write_rig(scene, tmp_path))
    for window in windows(scene):
        frame = window.frames[0] if window.end_t < 4 else replace(frame, t=window.frames[0].t)
        health = pipeline.step(replace(window, frames=[frame])).health
        assert health.camera == "ok" or window.end_t > 4
    assert "frozen" in health.warnings[0]


def test_a_life_size_photograph_is_nobody(shared, tmp_path):
    scene = Scene(people=1, seconds=1.2)
    (tmp_path / "real").mkdir()
    real, flat = (Pipeline(write_rig(scene, folder)) for folder in (tmp_path / "real", tmp_path))
    disparity_px = round(
        scene.calibration.first.matrix[0, 0] * scene.calibration.baseline_m / scene.position_m(0, 0)[0]
    )
    for window in windows(scene):
        left = window.frames[0].colour()[0]
        poster = replace(window.frames[0], pictures=(left, np.roll(left, -disparity_px, axis=1)))
        assert not flat.step(Window(window.end_t, frames=[poster])).people
        people = real.step(window).people
    assert people

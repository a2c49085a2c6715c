"""Every kind of camera, mounted any way up, on the demo's people and on rough scenes."""

import itertools
import math
from dataclasses import replace

import cv2
import numpy as np
import pytest

from bench.scoring import replay, tally
from edge_avloc.demo import Scene, windows, write_rig
from edge_avloc.pipeline import Pipeline
from edge_avloc.rig.calibration import Calibration, Lens
from edge_avloc.rig.settings import Camera, Rig
from edge_avloc.windows.window import Frame, Window

SCENE = Scene(people=2, seconds=3)
FOCAL_PX = SCENE.calibration.first.matrix[0, 0]
FOV_DEG = math.degrees(2 * math.atan(320 / FOCAL_PX))
LEFT_LENS_M = np.array([0, SCENE.calibration.baseline_m / 2, 0])


@pytest.fixture(scope="module")
def pairs(shared):
    """Each window's end, and its frame's time and pictures. `shared` has the face model."""
    return [(window.end_t, window.frames[0].t, window.frames[0].colour()) for window in windows(SCENE)]


def watch(camera, frames, calibration=None):
    pipeline = Pipeline(Rig(None, camera), calibration=calibration or Calibration.single(*lens_for(camera, frames)))
    return [pipeline.step(Window(end_t, frames=[frame])) for end_t, frame in frames]


def lens_for(camera, frames):
    width, height = size = frames[0][1].size
    return Lens(
        np.array([[FOCAL_PX, 0, (width - 1) / 2], [0, FOCAL_PX, (height - 1) / 2], [0, 0, 1]]), np.zeros(5)
    ), size


def single(t, picture, **more):
    return Frame(t, picture.shape[1::-1], (np.ascontiguousarray(picture),), cameras=1, **more)


def errors_m(snapshot, origin_m=0.0):
    """Of each true person, from the nearest one listed; and how many standard deviations that is."""
    assert len(snapshot.people) == SCENE.people
    for person in range(SCENE.people):
        truth_m = SCENE.position_m(person, snapshot.t) - origin_m
        found = min(snapshot.people, key=lambda each: math.dist(each.position_m, truth_m))
        error_m = found.position_m - truth_m
        yield np.linalg.norm(error_m), math.sqrt(error_m @ np.linalg.solve(found.covariance_m2, error_m))


@pytest.mark.parametrize("rotation_deg", [0, 90, 180, 270])
def test_a_single_camera_guesses_the_range_and_admits_it_any_way_up(pairs, rotation_deg):
    frames = [(end_t, single(t, np.rot90(left, rotation_deg // 90))) for end_t, t, (left, _) in pairs]
    snapshots = watch(Camera(kind="single", fov_deg=FOV_DEG, rotation_deg=rotation_deg), frames)
    assert all(metres < 0.45 and deviations < 2.8 for metres, deviations in errors_m(snapshots[-1], LEFT_LENS_M))
    assert all(person.facing for person in snapshots[-1].people) and not snapshots[-1].health.warnings


def test_a_stereo_pair_of_cameras_on_their_sides_is_as_good_as_an_upright_one(pairs):
    frames = [(end_t, Frame(t, (480, 640), tuple(np.rot90(p).copy() for p in both))) for end_t, t, both in pairs]
    lens, size = lens_for(None, frames)
    cameras = Calibration(lens, lens, np.eye(3), np.array([0, SCENE.calibration.baseline_m, 0]), size)
    snapshots = watch(Camera("unused.yml", rotation_deg=90), frames, cameras)
    assert all(metres < 0.04 for metres, _ in errors_m(snapshots[-1])) and not snapshots[-1].health.warnings


@pytest.mark.parametrize("turned_deg", [90, 180])
def test_a_camera_that_is_not_upright_is_named_with_its_remedy(pairs, turned_deg):
    lefts = itertools.cycle([left for _, _, (left, _) in pairs])
    frames = [(t, single(t, np.rot90(left, turned_deg // 90))) for t, left in zip(0.12 * np.arange(1, 50), lefts)]
    health = watch(Camera(kind="single", fov_deg=FOV_DEG), frames)[-1].health
    assert health.camera == "degraded" and f"rotation_deg = {turned_deg}" in health.warnings[0]


def test_the_warning_ends_once_the_camera_is_put_upright(pairs):
    lefts = itertools.cycle([left for _, _, (left, _) in pairs])
    frames = [(t, single(t, np.rot90(left, 2 * (t < 4)))) for t, left in zip(0.12 * np.arange(1, 90), lefts)]
    healths = [snapshot.health for snapshot in watch(Camera(kind="single", fov_deg=FOV_DEG), frames)]
    assert (healths[30].camera, healths[-1].camera) == ("degraded", "ok")


def test_a_depth_picture_gives_the_range_and_size_serves_when_it_stops(pairs):
    def depth_mm(t):
        """At half the picture's size, with holes."""
        depth = np.full((240, 320), 5000, np.uint16)
        for x, y, z in (SCENE.position_m(person, t) - LEFT_LENS_M for person in range(SCENE.people)):
            centre = round(160 - FOCAL_PX / 2 * y / x), round(120 - FOCAL_PX / 2 * z / x)
            cv2.circle(depth, centre, round(FOCAL_PX / 2 * 0.12 / x), round(1000 * x), -1)
            rows, columns = np.ogrid[:240, :320]
            radii2_m2 = ((rows - centre[1]) ** 2 + (columns - centre[0]) ** 2) * (2 * x / FOCAL_PX) ** 2
            depth += (1000 * 6 * np.where(radii2_m2 < 0.12**2, radii2_m2, 0)).astype(np.uint16)
        depth[::3, ::2] = 0
        return depth

    frames = [(end_t, single(t, left, depth=depth_mm(t) if t < 1.5 else None)) for end_t, t, (left, _) in pairs]
    snapshots = watch(Camera(kind="depth", fov_deg=FOV_DEG), frames)
    assert all(metres < 0.03 for metres, _ in errors_m(snapshots[11], LEFT_LENS_M))
    assert [(person.id, person.state) for person in snapshots[-1].people] == [(1, "seen"), (2, "seen")]
    assert "depth pictures are missing" in snapshots[-1].health.warnings[0]


@pytest.mark.parametrize("shift_px", [(1, 0), (0, 1), (-1, -1)])
def test_a_pair_that_has_shifted_by_a_pixel_is_mended_or_admits_it(pairs, shift_px):
    def shifted(left, right):
        return left, np.roll(right, shift_px, axis=(1, 0))

    frames = [(end_t, Frame(t, SCENE.size, shifted(*both))) for end_t, t, both in pairs]
    for metres, deviations in errors_m(watch(Camera("unused.yml"), frames, SCENE.calibration)[-1]):
        assert deviations < 2.8 and (shift_px[0] or metres < 0.03)


@pytest.mark.parametrize("seed", range(3))
def test_a_portrait_alone_on_a_plain_wall_is_nobody_through_noise_and_changing_light(pairs, seed):
    rng, wall = np.random.default_rng(seed), np.full((480, 640, 3), 170, np.uint8)
    x, y, z = SCENE.position_m(0, 0) - LEFT_LENS_M
    column, row = round(320 - FOCAL_PX * y / x), round(240 - FOCAL_PX * z / x)
    wall[150:270, 270:370] = pairs[0][2][0][row - 60 : row + 60, column - 50 : column + 50]
    grain = rng.normal(0, 3, (580, 640, 3))

    def picture(t):
        lit = wall * (0.9 + 0.15 * math.sin(t + seed)) + grain[rng.integers(100) :][:480]
        return cv2.imencode(".jpg", lit.clip(0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 80])[1].ravel()

    frames = [(t, Frame(t, (640, 480), (picture(t),), cameras=1)) for t in 0.12 * np.arange(1, 60)]
    pipeline = Pipeline(
        Rig(None, camera := Camera(kind="single", fov_deg=FOV_DEG)), None, Calibration.single(*lens_for(camera, frames))
    )
    assert not any(pipeline.step(Window(t, frames=[frame])).people for t, frame in frames)
    assert len(pipeline.seen.faces) == 1


def test_a_sweeping_head_needs_no_poses(rough):
    def without_poses(windows):
        return (replace(window, controls=[]) for window in windows)

    figures = tally(rough("sweeping"), replay(rough("sweeping"), without_poses)).figures()
    assert figures["track_error_%"] < 5 and figures["spare_ids"] == 0


def test_a_face_on_a_screen_is_nobody_though_it_moves(pairs, tmp_path):
    """Both cameras see one flat picture, a metre away, in front of a plain wall."""
    disparity_px = round(FOCAL_PX * SCENE.calibration.baseline_m / 1.0)
    pipeline = Pipeline(write_rig(SCENE, tmp_path))
    x, y, z = SCENE.position_m(0, 0) - LEFT_LENS_M
    centre, side_px = (320 - FOCAL_PX * y / x, 240 - FOCAL_PX * z / x), round(0.3 * FOCAL_PX / x)
    for end_t, t, (left, _) in pairs:
        wall = np.full_like(left, 170)
        screen = cv2.resize(cv2.getRectSubPix(left, (side_px, side_px), centre), None, fx=x, fy=x)
        wall[150:, 270:][: len(screen), : len(screen)] = screen
        snapshot = pipeline.step(Window(end_t, frames=[Frame(t, SCENE.size, (wall, np.roll(wall, -disparity_px, 1)))]))
    assert pipeline.seen.faces and not snapshot.people

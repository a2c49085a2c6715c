"""`calibrate camera` recovers known cameras, and refuses pictures that cannot give them."""

import re
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import soundfile

from edge_avloc.errors import InputError
from edge_avloc.rig.calibration import Calibration, Lens, load_calibration
from edge_avloc.rig.settings import Camera, Rig
from edge_avloc.setup.camera_fit import fit_cameras
from edge_avloc.setup.chessboard import Board, BoardView
from edge_avloc.setup.coverage import Coverage
from tests.support import assert_refused, edge_avloc, need

SIZE, BOARD = (640, 480), Board(9, 6, 0.025)


def cameras(focal_px=450, distortion=(0, 0, 0, 0, 0), fisheye=False):
    lens = Lens(np.array([[focal_px, 0, 325], [0, focal_px, 235], [0, 0, 1.0]]), np.array(distortion, float), fisheye)
    return Calibration(lens, lens, cv2.Rodrigues(np.array([0.01, 0.02, 0]))[0], np.array([-0.06, 0, 0]), SIZE)


def poses(rig, count, tilt=0.6, board=BOARD):
    """Seeded views, spread over the picture and wholly inside it."""
    rng, views = np.random.default_rng(0), []
    while len(views) < count:
        axes = cv2.Rodrigues(rng.uniform(-tilt, tilt, 3) * (1, 1, 0.3))[0]
        centre = rng.uniform((-0.3, -0.2, 0.4), (0.3, 0.2, 0.6)) * (1, 1, rig.first.matrix[0, 0] / 450)
        corners = rig.project((board.corners_m - board.corners_m.mean(0)) @ axes.T + centre)
        if (corners > 40).all() and (corners < np.subtract(SIZE, 40)).all():
            views.append(
                BoardView(f"view {len(views)}", (corners + rng.normal(0, 0.05, corners.shape)).astype(np.float32))
            )
    return views


def photograph(view, board=BOARD):
    """Both cameras' pictures, side by side, for lenses without distortion."""
    squares = np.indices((board.rows + 1, board.columns + 1)).sum(0) % 2
    paper = np.kron(np.pad(squares, 1, constant_values=1) * 200 + 20, np.ones((24, 24))).astype(np.uint8)
    on_paper = (board.corners_m[:, :2] / board.square_m + 2) * 24 - 0.5
    warps = (cv2.findHomography(on_paper, corners)[0] for corners in view.corners_px)
    return cv2.GaussianBlur(
        np.hstack([cv2.warpPerspective(paper, w, SIZE, borderValue=150) for w in warps]), (0, 0), 0.8
    )


def calibrate(folder, out, *more, board="9x6", square_mm=25):
    return edge_avloc(
        "calibrate", "camera", "--images", folder, "--board", board, "--square-mm", square_mm, "--out", out, *more
    )


def written(path, kind="stereo"):
    return load_calibration(Rig(path, Camera(calibration=path.name, kind=kind)))


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boards")
    for index, view in enumerate(poses(cameras(), 8)):
        cv2.imwrite(str(folder / f"{index}.png"), photograph(view))
    return folder


@pytest.mark.parametrize(("name", "baseline_m"), [("opencv", 3.328 * 0.025), ("stereodepth", 0.0604)])
def test_real_photographs(shared, tmp_path, name, baseline_m):
    result = calibrate(shared / "data/chessboards" / name, tmp_path / "stereo.yml")
    assert float(re.search(r"([\d.]+) px RMS", result.stdout)[1]) < 0.6
    assert written(tmp_path / "stereo.yml").baseline_m == pytest.approx(baseline_m, abs=0.002)


def test_one_real_camera_agrees_with_its_owners_calibration(shared, tmp_path):
    folder = shared / "data/chessboards/stereodepth"
    assert "Baseline" not in calibrate(folder, tmp_path / "camera.yml", "--single").stdout
    found, theirs = written(tmp_path / "camera.yml", "single"), written(folder / "stereo_cam.yml", "single")
    assert found.size == SIZE and np.allclose(found.first.matrix, theirs.first.matrix, rtol=0.05)  # from 8 views


def test_one_cameras_pictures_need_the_flag_or_a_rig_that_says_so(pictures, tmp_path):
    for path in pictures.iterdir():
        cv2.imwrite(str(tmp_path / path.name), cv2.imread(str(path))[:, :640])
    assert_refused(calibrate(tmp_path, tmp_path / "camera.yml"), "--single")
    (tmp_path / "rig.toml").write_text('[camera]\nkind = "single"\nfov_deg = 60')
    assert "fov_deg" in calibrate(tmp_path, tmp_path / "camera.yml", "--rig", tmp_path / "rig.toml").stdout
    assert np.allclose(written(tmp_path / "camera.yml", "single").first.matrix, cameras().first.matrix, atol=5)


def test_side_by_side_pictures_among_bad_ones(pictures, tmp_path):
    folder = shutil.copytree(pictures, tmp_path / "pictures")
    (folder / "broken.jpg").write_text("no picture")
    cv2.imwrite(str(folder / "blank.png"), np.zeros((480, 1280), np.uint8))
    first, second = (cv2.imread(str(folder / f"{index}.png")) for index in (0, 1))
    cv2.imwrite(str(folder / "moved.png"), np.hstack([first[:, :640], second[:, 640:]]))
    report = calibrate(folder, tmp_path / "stereo.yml").stdout
    assert all(phrase in report for phrase in ("Skipped broken.jpg", "Skipped blank.png", "Dropped moved.png"))
    found = written(tmp_path / "stereo.yml")
    assert found.size == SIZE and np.allclose(found.translation_m, (-0.06, 0, 0), atol=0.001)
    assert found.first.matrix[0, 0] == pytest.approx(450, rel=0.01)


def test_mistakes_are_named_and_nothing_is_written(pictures, tmp_path):
    out = tmp_path / "stereo.yml"
    assert_refused(calibrate(pictures, out, board="10x7"), "--board 9x6")
    assert_refused(calibrate(pictures, out, board="nine"), "--board")
    assert_refused(calibrate(pictures, out, square_mm=0.025), "millimetres")
    assert_refused(calibrate(tmp_path, out), "no stereo pictures")
    assert_refused(calibrate(pictures, tmp_path / "absent/stereo.yml"), "absent")
    assert not out.exists()
    out.write_text("mine")
    assert_refused(calibrate(pictures, out), "already exists")
    assert out.read_text() == "mine"


@pytest.mark.parametrize(
    "rig", [cameras(420, (-0.35, 0.12, 0, 0, 0)), cameras(900), cameras(260, (-0.01, 0.005, 0, 0), fisheye=True)]
)
@pytest.mark.parametrize("stereo", [True, False])
def test_wide_narrow_and_fisheye_lenses(rig, stereo):
    rig = rig if stereo else Calibration.single(rig.first, SIZE)
    found = fit_cameras(BOARD, poses(rig, 12), SIZE).calibration
    assert found.first.fisheye == rig.first.fisheye
    assert found.baseline_m == pytest.approx(rig.baseline_m, abs=3e-4)
    assert np.allclose(found.first.matrix, rig.first.matrix, atol=5)


def test_bad_results_are_refused():
    views, rng = poses(cameras(), 8), np.random.default_rng(0)
    shaken = [BoardView(v.name, v.corners_px + rng.normal(0, 2, v.corners_px.shape).astype(np.float32)) for v in views]
    one_camera = [BoardView(view.name, view.corners_px[[0, 0]]) for view in views]
    for bad, phrase in (
        (views[:4], "only 4"),
        (shaken, "px RMS"),
        (poses(cameras(), 8, tilt=0), "tilt"),
        (one_camera, "two cameras"),
    ):
        with pytest.raises(InputError, match=phrase):
            fit_cameras(BOARD, bad, SIZE)


@pytest.mark.parametrize("board", [Board(8, 6, 0.025), Board(6, 6, 0.025)])
def test_symmetric_boards_are_counted_alike_in_both_pictures(board):
    for view in poses(cameras(), 6, board=board):
        first, second = board.view("", np.hsplit(photograph(view, board), 2)).corners_px
        assert np.abs(first - second)[:, 1].max() < 12


def test_live_views_are_still_new_and_spread():
    coverage, views = Coverage(BOARD), poses(cameras(), 60)
    for view in (*views[:5], None):
        coverage.offer(view, SIZE)
    assert not coverage.views and "must see all" in coverage.advice
    for _ in range(5):
        coverage.offer(views[0], SIZE)
    assert len(coverage.views) == 1 and "Move the board" in coverage.advice
    flat = Coverage(BOARD)
    for tilted, untilted in zip(views, poses(cameras(), 60, tilt=0)):
        for _ in range(2):
            coverage.offer(tilted, SIZE)
            flat.offer(untilted, SIZE)
    assert coverage.complete
    assert not flat.complete and "Tilt" in flat.advice


@pytest.mark.parametrize("rotation_deg", [0, 90, 180])
def test_advice_is_from_the_side_of_whoever_holds_the_board(rotation_deg):
    to_upright = cv2.Rodrigues(np.radians([0, 0, rotation_deg]))[0]

    def wishes_left_after(centre_m, turn):
        corners_m = (BOARD.corners_m - BOARD.corners_m.mean(0)) @ cv2.Rodrigues(np.array(turn))[0].T + centre_m
        coverage, view = (
            Coverage(BOARD, rotation_deg),
            BoardView("", cameras().project(corners_m @ to_upright).astype(np.float32)),
        )
        coverage.offer(view, SIZE)
        coverage.offer(view, SIZE)
        return " ".join(coverage.wanted)

    # The pictures' right is the holder's left. A turn about the downward axis brings that edge nearer.
    left = wishes_left_after((0.25, -0.25, 0.7), (0, 0.5, 0))
    assert "up and to your left" not in left and "up and to your right" in left
    assert "left edge" not in left and "right edge" in left


def live_options(folder, device, kind="stereo"):
    """For a rig whose calibration does not exist yet."""
    network = f'publish = "ipc://{folder}/publish"\ncontrol = "ipc://{folder}/control"'
    camera = f'kind = "{kind}"\ndevice = "{device}"\ncalibration = "new.yml"'
    (folder / "rig.toml").write_text(f"[camera]\n{camera}\n[network]\n{network}")
    return ["--rig", folder / "rig.toml", "--board", "9x6", "--square-mm", "25", "--out", folder / "new.yml"]


@pytest.mark.parametrize("kind", ["stereo", "single"])
def test_live_on_the_virtual_head(shared, tmp_path, kind):
    rig = cameras() if kind == "stereo" else Calibration.single(cameras().first, SIZE)
    need(shutil.which("pulseaudio") and shutil.which("gcc"), "pulseaudio and gcc")
    coverage = Coverage(BOARD)
    for view in np.repeat(poses(rig, 60), 2):
        if not coverage.complete:
            coverage.offer(view, SIZE)
    mjpg = cv2.VideoWriter.fourcc(*"MJPG")
    video = cv2.VideoWriter(str(tmp_path / "video.avi"), cv2.CAP_OPENCV_MJPEG, mjpg, 25, (640 * len(rig.lenses), 480))
    for view in coverage.views:
        picture = cv2.cvtColor(photograph(view), cv2.COLOR_GRAY2BGR)
        for _ in range(11):
            video.write(picture)
    video.release()
    soundfile.write(tmp_path / "audio.wav", np.zeros((16000 * 15, 2)), 16000)
    head = [sys.executable, shared / "rig/virtual_head.py", tmp_path, "--"]
    command = [sys.executable, "-m", "edge_avloc", "calibrate", "camera", *live_options(tmp_path, "/dev/video90", kind)]
    result = subprocess.run([*head, *command], capture_output=True, text=True, timeout=180)
    assert result.returncode == 0, result.stderr
    assert "Move the board" in result.stdout
    found = written(tmp_path / "new.yml", kind)
    assert found.baseline_m == pytest.approx(rig.baseline_m, abs=0.001)
    assert found.first.matrix[0, 0] == pytest.approx(450, rel=0.01)


def test_live_without_the_camera(tmp_path):
    assert_refused(edge_avloc("calibrate", "camera", *live_options(tmp_path, "absent-camera")), "absent-camera")

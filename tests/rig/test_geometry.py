"""Frames, bearings, delays, stereo and the robot's own motion, against constructions that share no code with them."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from bench.observations import EARS, bearings_of, positions_of, seat
from edge_avloc.rig.acoustics import MicrophoneArray, fill_itds
from edge_avloc.rig.calibration import Calibration, Lens
from edge_avloc.rig.geometry import Pose, angles_deg, bearing_per_metre, fill_axes, wrap, wrap_degrees
from edge_avloc.vision.optics import LEFT, RIGHT, Optics

CAMERA_TO_HEAD = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def around_the_head(rng, count):
    return [seat(*values) for values in rng.uniform([-180, 0.5, -1], [180, 5, 1], (count, 3))]


def turned(yaw_deg, pitch_deg=0.0):
    """Pitching up is a negative turn about y, which points left."""
    return Rotation.from_euler("ZY", [yaw_deg, -pitch_deg], degrees=True)


def test_pose_is_yaw_then_pitch(rng):
    for yaw_deg, pitch_deg, x_m, y_m in rng.uniform(-1, 1, (50, 4)) * [360, 89, 9, 9]:
        pose, points = Pose.facing(*np.radians([yaw_deg, pitch_deg]), x_m, y_m), rng.normal(size=(5, 3))
        np.testing.assert_allclose(pose.to_world(points), turned(yaw_deg, pitch_deg).apply(points) + pose.origin)
        np.testing.assert_allclose(pose.to_head(pose.to_world(points)), points)
        ahead = pose.to_world(np.array([2.0, 0, 0])) - [x_m, y_m, 0]
        assert angles_deg(ahead) == pytest.approx((wrap_degrees(yaw_deg), pitch_deg))


def test_left_and_up_are_positive_and_behind_is_180():
    assert angles_deg(np.array([1.0, 1.0, 2**0.5])) == pytest.approx((45, 45))
    assert angles_deg(np.array([-1.0, -0.0, 0.0])) == (180, 0)


def test_wrapping_keeps_the_angle(rng):
    for degrees in [*rng.uniform(-2000, 2000, 200), -180.0, 180.0, 540.0]:
        assert -180 < wrap_degrees(degrees) <= 180 and abs(wrap(degrees, 360.0)) <= 180
        phasors = np.exp(1j * np.radians([wrap_degrees(degrees), wrap(degrees, 360.0)]))
        np.testing.assert_allclose(phasors, np.exp(1j * np.radians(degrees)))


def test_bearings_invert_and_their_slopes_match_finite_differences(rng):
    axes = np.empty((3, 3))
    for point in around_the_head(rng, 50):
        [bearing] = bearings_of(point)
        np.testing.assert_allclose(positions_of(bearing), point)
        fill_axes(bearing, axes)
        np.testing.assert_allclose(axes @ axes.T, np.eye(3), atol=1e-12)
        slopes = (bearings_of(point + 1e-6 * axes) - bearings_of(point - 1e-6 * axes)) / 2e-6
        np.testing.assert_allclose(slopes, np.diag([bearing_per_metre(bearing, axis) for axis in range(3)]), atol=1e-6)


@pytest.mark.parametrize("count", [2, 3, 4, 5, 8])
def test_free_air_delay_is_the_difference_of_two_distances(rng, count):
    array, points = MicrophoneArray(rng.normal(0, 0.06, (count, 3)), False), np.array(around_the_head(rng, 20))
    metres = np.linalg.norm(points[:, None] - array.positions_m, axis=2)
    np.testing.assert_allclose(array.itds_s(points), np.diff(metres[:, array.pairs])[..., 0] / 343, atol=1e-12)
    assert set(array.pairs.flat) == set(range(count))


def test_delay_round_a_head_is_woodworths():
    azimuths_deg = np.linspace(-90, 90, 37)
    expected_s = 0.0875 * (np.radians(azimuths_deg) + np.sin(np.radians(azimuths_deg))) / 343
    for front_or_back in (azimuths_deg, 180 - azimuths_deg):
        itds_s = EARS.itds_s(np.array([seat(azimuth, 2.0) for azimuth in front_or_back]))
        np.testing.assert_allclose(itds_s[:, 0], expected_s, atol=1e-7)


@pytest.mark.parametrize("on_head", [False, True])
def test_delay_gradient_matches_finite_differences(rng, on_head):
    for point in around_the_head(rng, 40):
        array = MicrophoneArray(rng.normal(0, 0.06, (rng.integers(2, 9), 3)), on_head)
        itds_s, gradients = np.empty(len(array.pairs)), np.empty((len(array.pairs), 3))
        fill_itds(point, array.positions_m, array.pairs, on_head, itds_s, gradients)
        slopes = (array.itds_s(point + 1e-5 * np.eye(3)) - array.itds_s(point - 1e-5 * np.eye(3))) / 2e-5
        np.testing.assert_allclose(gradients, slopes.T, atol=1e-9)


@pytest.mark.parametrize(
    ("positions_m", "dimensions", "hears_behind"),
    [
        ([[0, 0.08, 0], [0, -0.08, 0]], 1, False),
        ([[0.02, 0.08, 0.01], [-0.02, -0.08, 0]], 1, False),
        ([[0, 0.08, 0], [0, -0.08, 0], [0, 0, 0.1]], 2, False),
        ([[0, 0.08, 0], [0, -0.08, 0], [0.1, 0, 0]], 2, True),
        ([[0, 0.08, 0], [0, -0.08, 0], [0.1, 0, 0], [0, 0, 0.1]], 3, True),
    ],
)
def test_a_voice_is_mirrored_to_the_front_only_if_it_sounds_the_same(rng, positions_m, dimensions, hears_behind):
    array, points = MicrophoneArray(np.array(positions_m), False), np.array(around_the_head(rng, 40))
    mirrored = np.array([array.likelier(point) for point in points])
    assert array.dimensions == dimensions
    np.testing.assert_allclose(array.itds_s(mirrored), array.itds_s(points), atol=1e-10)
    assert (mirrored[:, 0] >= points[:, 0]).all()
    assert np.array_equal(mirrored, points) == hears_behind


@pytest.mark.parametrize("tilt_deg", [-60, -30, 45, 60])
def test_a_tilted_flat_array_tells_a_voice_behind_from_its_mirror_image(tilt_deg):
    square_m = 0.05 * np.array([[1, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0]])
    tilt = Rotation.from_euler("y", tilt_deg, degrees=True)
    array, normal = MicrophoneArray(tilt.apply(square_m), False), tilt.apply([0, 0, 1])
    for point in (seat(azimuth_deg, 1.5, 0.26) for azimuth_deg in (0, 40, 130, 180, -150)):
        for heard in (point, point - 2 * normal * (normal @ point)):
            np.testing.assert_allclose(array.likelier(heard), point, atol=1e-9)


def test_a_dead_microphone_does_not_move_a_solid_head():
    positions_m, points = (
        0.08 * np.array([seat(90 * n, 1.0) for n in range(4)]),
        np.array([seat(70, 1.5), seat(200, 2)]),
    )
    whole, three = MicrophoneArray(positions_m, True), MicrophoneArray(positions_m, True, working=(1, 2, 3))
    np.testing.assert_allclose(three.itds_s(points), whole.itds_s(points)[:, whole.pairs[:, 0] > 0], atol=1e-12)


def crooked_cameras(rng, size, fisheye, first_on_the_right):
    """A calibration whose rectified frame is known, and how it projects points of the head frame."""
    focal_px, lenses = 0.7 * size[0], []
    for x, y in size * rng.uniform(0.48, 0.52, (2, 2)):
        distortion = np.array([0.03, -0.01, 0, 0] if fisheye else [-0.2, 0.05, 1e-3, -1e-3, 0])
        lenses.append(Lens(np.array([[focal_px, 0, x], [0, focal_px, y], [0, 0, 1]]), distortion, fisheye))
    half_turn = Rotation.from_rotvec(rng.normal(0, 0.02, 3)).as_matrix()  # each camera is off by this, oppositely
    baseline_m = np.array([-0.09 if first_on_the_right else 0.09, 0, 0])
    calibration = Calibration(*lenses, half_turn @ half_turn, -half_turn @ baseline_m, size)
    return calibration, lambda points_m: calibration.project((points_m @ CAMERA_TO_HEAD + baseline_m / 2) @ half_turn)


@pytest.mark.parametrize("size", [(640, 480), (1920, 1080)])
@pytest.mark.parametrize("fisheye", [False, True])
@pytest.mark.parametrize("first_on_the_right", [False, True])
def test_stereo_finds_the_points_that_crooked_cameras_saw(rng, size, fisheye, first_on_the_right):
    calibration, project = crooked_cameras(rng, size, fisheye, first_on_the_right)
    points_m = rng.uniform([1, -0.4, -0.25], [1, 0.4, 0.25], (30, 3)) * rng.uniform(0.6, 5, (30, 1))
    stereo, pixels = Optics(calibration), project(points_m)
    np.testing.assert_allclose([stereo.frame_pixels(point) for point in points_m], pixels.swapaxes(0, 1), atol=1)

    decoded = (pixels[::-1] if first_on_the_right else pixels) / stereo.shrink + 0.5 / stereo.shrink - 0.5
    left, right = (stereo.cameras[side].to_view(decoded[side]) for side in (LEFT, RIGHT))
    np.testing.assert_allclose(left[:, 1], right[:, 1], atol=1e-4)
    np.testing.assert_allclose(left, [stereo.project(point) for point in points_m], atol=1e-3)
    np.testing.assert_allclose(stereo.baseline_m / (left[:, 0] - right[:, 0]), points_m[:, 0], atol=0.005)

    camera, (x, y), step, columns, rows = stereo.cameras[LEFT], rng.uniform(-0.4, 0, 2), 0.004, 37, 42
    grid = np.dstack(np.meshgrid(x + step * np.arange(columns), y + step * np.arange(rows))).reshape(-1, 2)
    cut_at = camera.to_view(camera.plane.pixels(x, y, step, (columns, rows)))
    np.testing.assert_allclose(cut_at, grid, atol=0.05 / stereo.focal_px)


def test_stereo_sees_only_what_is_ahead(rng):
    stereo = Optics(crooked_cameras(rng, (640, 480), False, False)[0])
    seen = [stereo.sees(seat(azimuth_deg, 2.0)) for azimuth_deg in (0, 30, -30, 50, -50, 90, 180)]
    assert seen == [True] * 3 + [False] * 4
    assert not stereo.sees(np.zeros(3))

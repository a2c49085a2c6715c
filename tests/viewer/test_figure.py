"""The figure, for every kind of head."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from edge_avloc.demo.scene import WALKER, Scene
from edge_avloc.messages import Bearing, Control, HeadPose
from edge_avloc.viewer import figure as names
from edge_avloc.viewer.drawing import INK, NOBODY, colour_of
from edge_avloc.viewer.figure import Figure
from edge_avloc.viewer.reasons import reasons
from tests.viewer.heads import KINDS, SCENE, changed, face_pixels, head, run


def drawn(rig, step, name, size=SCENE.size):
    figure = Figure(rig)
    figure.update(*step)
    return figure.draw_panel(name, size)


def places(pixels, colour):
    """Where a panel has that colour, as (x, y) shares of its size."""
    return np.argwhere((pixels == colour).all(axis=2))[:, ::-1] / pixels.shape[1::-1]


def loudest(steps):
    return max(steps, key=lambda step: step[2].itd_owners.count(step[1].speaker or 0))


def test_each_person_has_one_colour_and_keeps_their_side_in_every_panel(played):
    rig, steps = played("stereo")
    step = loudest(steps)
    right, left = (colour_of(each.id) for each in sorted(step[1].people, key=lambda person: person.azimuth_deg))
    for name in Figure(rig).panels:
        pixels = drawn(rig, step, name)
        assert places(pixels, left)[:, 0].mean() < 0.5 < places(pixels, right)[:, 0].mean()
    for name in (names.ITDS, names.REASONS):  # the talker's bars
        pixels = drawn(rig, step, name)
        assert len(places(pixels, left)) > 2 * len(places(pixels, right))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "sound only"])
def test_every_picture_is_upright_with_the_marks_on_the_faces(played, kind):
    rig, steps = played(kind)
    window, snapshot, _ = step = steps[-1]
    left = max(snapshot.people, key=lambda person: person.azimuth_deg)
    faces = face_pixels(SCENE, 0, window.frames[-1].t) / SCENE.size
    originals = played("stereo")[1][-1][0].frames[-1].colour()
    for name in Figure(rig).picture_panels:
        camera, pixels = int(name == names.SECOND), drawn(rig, step, name)
        assert np.linalg.norm(places(pixels, colour_of(left.id)) - faces[camera], axis=1).min() < 0.02
        assert name == names.DEPTH or (pixels == originals[camera]).mean() > 0.9


def test_a_walkers_marks_keep_up_with_the_face_between_looks(tmp_path):
    scene = Scene(seconds=10.2)
    rig, windows = head("stereo", tmp_path, scene)
    lags_px = []
    for window, _, internals in run(rig, windows[-20:])[-8:]:
        face_px = face_pixels(scene, WALKER, window.frames[-1].t)[0]
        offsets_px = np.array([point.pixels[0] for point in internals.points]) - face_px
        lags_px.append(offsets_px[np.linalg.norm(offsets_px, axis=1) < 40, 0].mean())
    assert np.abs(lags_px).max() < 7  # a window of this walk is 10


def test_the_ellipse_grows_with_the_covariance(played):
    def plan(variance_m2):
        person = changed(snapshot.people[0], covariance_m2=(variance_m2 * np.eye(3)).tolist())
        return drawn(rig, (window, changed(snapshot, people=[person]), internals), names.PLAN)

    rig, steps = played("stereo")
    window, snapshot, internals = steps[-1]
    small, large = ((plan(variance_m2) != plan(0.0)).any(axis=2).sum() for variance_m2 in (0.01, 0.04))
    assert 3 < large / small < 5


def test_the_body_points_right_of_a_neck_that_is_turned_left_and_a_bearing_points_its_own_way(played):
    rig, steps = played("sound only")
    window, snapshot, internals = steps[0]
    for yaw_deg in (80, -80):
        plan = drawn(rig, (window, changed(snapshot, head=HeadPose(yaw_deg)), internals), names.PLAN)
        assert np.sign(places(plan, NOBODY)[:, 0].mean() - 0.5) == np.sign(yaw_deg)
        told = replace(window, controls=[Control(bearing=Bearing(yaw_deg))])
        ink = places(drawn(rig, (told, snapshot, internals), names.PLAN), INK)
        assert np.sign(0.5 - ink[ink[:, 1] > 0.5, 0].mean()) == np.sign(yaw_deg)


def test_the_picture_outlasts_a_slow_camera_but_not_a_lost_or_corrupt_one(played):
    def picture(**changes):
        figure.update(replace(window, **changes), snapshot, internals)
        return figure.draw_panel(names.FIRST, SCENE.size)

    rig, steps = played("stereo")
    figure, (window, snapshot, internals) = Figure(rig), steps[-1]
    blank, shown = picture(frames=[]), picture()
    assert np.array_equal(picture(frames=[]), shown) and not np.array_equal(shown, blank)
    assert np.array_equal(picture(frames=[], camera_lost="unplugged"), blank)
    assert np.array_equal(picture(frames=[replace(window.frames[-1], pictures=(np.zeros(99, np.uint8),))]), blank)


@pytest.mark.parametrize(
    ("speaker", "speaking", "verdict"),
    [
        (None, [], "Nobody speaks."),
        (2, [2], "Only person 2 speaks."),
        (2, [1, 2], "Person 2 had the floor, and keeps it. Also speaking: 1."),
        (2, [1], "Person 2 has paused. Not yet sure enough to take over: 1."),
        (2, [], "Person 2 spoke 1.5 s ago, and keeps the floor."),
    ],
)
def test_the_verdict_says_which_rule_chose_the_speaker(played, speaker, speaking, verdict):
    _, snapshot, internals = played("stereo")[1][-1]
    people = [changed(each, speaking=each.id in speaking, last_spoke_t=snapshot.t - 1.5) for each in snapshot.people]
    assert reasons(changed(snapshot, speaker=speaker, people=people), internals, True).verdict == verdict


def test_the_lips_are_averaged_over_a_few_windows(played):
    rig, steps = played("stereo")
    figure, shown = Figure(rig), []
    for count, (window, snapshot, internals) in enumerate(steps[-12:]):
        figure.update(window, snapshot, changed(internals, lips={1: 9.0 * (count % 2)}))
        shown.append(figure.reasons.cues[0].lips)
    assert 0.35 < min(shown[-2:]) < max(shown[-2:]) < 0.65


def test_the_talkers_lips_and_share_of_the_sound_stand_out(played):
    steps = [step for step in played("stereo")[1] if step[1].speaker]
    cues = list(itertools.chain.from_iterable(reasons(*step[1:], True).cues for step in steps))
    for name in ("speaks", "sound", "lips"):
        talker, other = (
            sum(getattr(each, name) or 0 for each in cues if (each.id == steps[-1][1].speaker) == is_talker)
            for is_talker in (True, False)
        )
        assert talker > 2 * other

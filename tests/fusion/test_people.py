"""Ids, lifetimes and poses: the real pipeline, with the eyes replaced by faces at known places."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from edge_avloc.demo import Scene, write_rig
from edge_avloc.messages import BasePose, Control, NeckPose
from edge_avloc.observations.seen import Seen, Sighting
from edge_avloc.pipeline import Pipeline
from edge_avloc.vision.optics import Optics
from edge_avloc.windows.window import Frame, Window


class KnownFaces:
    """Stands in for the eyes and for what watches them."""

    faults, detector, has_time = {}, SimpleNamespace(name="none"), True

    def __init__(self, rng):
        self.rng, self.places, self.traits = rng, {}, {}
        self.sees = Optics(Scene().calibration).sees
        self.open, self.is_due, self.is_usable = (lambda frame: frame), (lambda *_: True), bool
        self.resume = self.turn = self.compare = self.tidy_up = self.examine = lambda *_: None

    def look(self, frame, *_):
        faces = []
        for who, position in self.places.items():
            if self.sees(position):
                points = self.rng.normal(position, 0.01, (20, 3))
                look = np.random.default_rng(who % 100).normal(0, 0.4, (44, 3))
                traits = {"evidence": 3.0, "stirs": True, "appearance": look} | self.traits.get(who, {})
                faces.append(Sighting(who, position, points, 0 * points, 0.005, **traits))
        return Seen(frame.t, tuple(faces), np.array([4e-4, 4e-4, 3e-3]) ** 2)


class Room:
    def __init__(self, folder, seed=0):
        self.pipeline = Pipeline(write_rig(Scene(), folder), Scene().size)
        self.rng, self.t = np.random.default_rng(seed), 0.0
        self.eyes = self.pipeline.eyes = self.pipeline.looking.eyes = KnownFaces(self.rng)
        self.pipeline.looking.monitor = self.eyes

    def run(self, seconds, places, head=lambda t: (0, 0), base=lambda t: (0, 0, 0), odometry=None):
        """`places(t)` maps people to where they are on the floor. Returns the last snapshot."""
        for _ in range(round(seconds / 0.12)):
            self.t += 0.12
            times = self.t - np.array([0.08, 0.04, 0.0])
            controls = [Control(t, NeckPose(*head(t)), BasePose(*(odometry or base)(t))) for t in times]
            t = self.t - 0.04
            self.eyes.places = {who: in_head_frame(at, head(t), base(t)) for who, at in places(t).items()}
            snapshot = self.pipeline.step(Window(self.t, frames=[Frame(t, Scene().size, ())], controls=controls))
        return snapshot


def in_head_frame(point, head, base):
    turn = Rotation.from_euler("ZY", [base[2] + head[0], -head[1]], degrees=True)
    return turn.inv().apply(np.subtract(point, [base[0], base[1], 0]))


def ids(snapshot):
    return {person.id: person.state for person in snapshot.people}


def seated(t):
    return {1: (2.0, 0.2, 0.1)}


def nobody(t):
    return {}


@pytest.mark.parametrize("seed", range(4))
def test_a_person_stays_put_while_the_head_pans_and_tilts_and_the_base_drives(tmp_path, seed):
    room = Room(tmp_path, seed)
    pan, tilt, turn = room.rng.uniform([30, 5, -40], [70, 20, 40])

    def head(t):
        return pan * np.sin(1.5 * t), tilt * np.sin(2.3 * t)

    def base(t):
        return 0.6 * np.sin(0.5 * t), 0.4 * np.sin(0.8 * t), turn * np.sin(0.4 * t)

    states = set()
    room.run(0.36, seated, head, base)
    for _ in range(60):
        (person,) = room.run(0.12, seated, head, base).people
        truth = in_head_frame(seated(0)[1], head(room.t), base(room.t))
        assert person.id == 1 and np.linalg.norm(person.position_m - truth) < 0.12
        assert np.linalg.norm(person.velocity_mps) < 0.15
        states.add(person.state)
    assert states == {"seen", "predicted"}


def test_a_walker_has_their_own_velocity(tmp_path):
    (person,) = Room(tmp_path).run(2.4, lambda t: {1: (2.5, 0.5 * t - 0.6, 0)}, head=lambda t: (10 * t, 0)).people
    assert person.velocity_mps == pytest.approx(in_head_frame((0, 0.5, 0), (24, 0), (0, 0, 0)), abs=0.06)


def test_a_jump_in_odometry_moves_nobody(tmp_path):
    room = Room(tmp_path)
    room.run(1.2, seated, odometry=lambda t: (40, -7, 90))
    (person,) = room.run(1.2, nobody, odometry=lambda t: (0, 0, 0)).people
    assert person.position_m == pytest.approx(seated(0)[1], abs=0.05)


def test_someone_hidden_is_listed_for_three_seconds_and_gets_their_id_back(tmp_path):
    room = Room(tmp_path)
    room.run(2, seated)
    assert ids(room.run(2.7, nobody)) == {1: "predicted"}
    assert ids(room.run(0.6, nobody)) == {}
    room.run(20, nobody)
    assert ids(room.run(0.24, lambda t: {1: (2.4, -0.9, 0.1)})) == {1: "seen"}


def test_someone_the_head_turned_away_from_is_listed_for_twenty_seconds(tmp_path):
    room = Room(tmp_path)
    room.run(5, seated)
    assert ids(room.run(19, seated, head=lambda t: (120, 0))) == {1: "predicted"}
    assert ids(room.run(2, seated, head=lambda t: (120, 0))) == {}


def test_a_stranger_in_the_same_seat_gets_a_new_id(tmp_path):
    room = Room(tmp_path)
    room.run(2, seated)
    room.run(5, nobody)
    assert ids(room.run(0.24, lambda t: {2: seated(t)[1]})) == {2: "seen"}


def test_two_people_on_one_spot_stay_finite(tmp_path):
    snapshot = Room(tmp_path).run(2, lambda t: {1: (2, 0, 0), 2: (2, 0, 0)})
    assert np.allclose([person.position_m for person in snapshot.people], [(2, 0, 0)] * 2, atol=0.03)


def test_of_too_many_people_the_nearest_twelve_are_listed_with_a_warning(tmp_path):
    snapshot = Room(tmp_path).run(1, lambda t: {k: (1.5 + 0.2 * k, 0.6 * (k % 3 - 1), 0) for k in range(14)})
    assert sorted(round(person.position_m[0], 1) for person in snapshot.people) == pytest.approx(
        1.5 + 0.2 * np.arange(12)
    )
    assert "more than 12 people" in snapshot.health.warnings[0]


def test_one_glimpse_is_nobody_and_a_brief_visit_is_soon_dropped(tmp_path):
    room = Room(tmp_path)
    assert ids(room.run(0.12, seated)) == ids(room.run(2, nobody)) == {}
    assert ids(room.run(0.36, seated)) == {1: "seen"}
    assert ids(room.run(2, nobody, head=lambda t: (120, 0))) == {}


def test_a_face_far_away_and_high_up_needs_more_checks(tmp_path):
    room = Room(tmp_path)
    snapshot = room.run(0.24, lambda t: {1: (2.0, 0.2, 0.1), 2: (5.6, 1.5, 2.4)})
    assert [round(person.position_m[0]) for person in snapshot.people] == [2]


def test_what_the_detector_keeps_failing_to_find_is_no_longer_seen(tmp_path):
    room = Room(tmp_path)
    room.run(2, seated)
    room.eyes.traits[1] = {"evidence": -3.5}
    assert ids(room.run(0.24, seated)) == {1: "seen"}
    assert ids(room.run(0.6, seated)) == {1: "predicted"}


def test_a_face_that_never_stirs_is_nobody_and_someone_who_sits_still_stays(tmp_path):
    room = Room(tmp_path)
    room.eyes.traits[2] = {"stirs": False}

    def both(t):
        return seated(t) | {2: (2.5, -0.8, 0.2)}

    assert ids(room.run(3, both)) == {1: "seen"}
    room.eyes.traits[1] = {"stirs": False}
    assert ids(room.run(20, both)) == {1: "seen"}


def test_a_face_that_was_taken_for_a_stranger_s_gets_the_older_id_back(tmp_path):
    room = Room(tmp_path)
    room.run(2, seated)
    room.run(3.5, nobody)
    room.eyes.traits[101] = {"appearance": np.random.default_rng(9).normal(0, 0.4, (44, 3))}  # half covered at first
    room.run(0.12, lambda t: {101: seated(t)[1]})
    room.eyes.traits.clear()
    assert ids(room.run(1.8, lambda t: {101: seated(t)[1]})) == {1: "seen"}

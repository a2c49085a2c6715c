"""Who speaks, and whom to look at: the whole pipeline on the demo's scene, with voices put where a test needs them."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.spatial.transform import Rotation

from bench import rooms, scoring
from edge_avloc.demo import Scene, windows, write_rig
from edge_avloc.demo.scene import voice
from edge_avloc.messages import Control, HeadPose, NeckPose
from edge_avloc.pipeline import Pipeline
from edge_avloc.windows.window import Sound, Window
from tests.support import SHARED, need

RATE = 16000
PAIR = ((0, 0.08, 0), (0, -0.08, 0))
RESPEAKER = tuple((0.023 * x, 0.023 * y, 0) for x, y in ((1, 1), (-1, 1), (-1, -1), (1, -1)))
OCTAGON = tuple((0.05 * np.cos(angle), 0.05 * np.sin(angle), 0) for angle in np.arange(8) * np.pi / 4)
TETRAHEDRON = ((0.04, 0.04, 0.04), (0.04, -0.04, -0.04), (-0.04, 0.04, -0.04), (-0.04, -0.04, 0.04))


def toward(azimuth_deg, elevation_deg=0, range_m=1.6):
    return Rotation.from_euler("ZY", [azimuth_deg, -elevation_deg], degrees=True).apply([range_m, 0, 0])


def mix(microphones, seconds, *turns):
    """Each turn is (line, start_t, position), heard directly, then through a faint tail of echoes."""
    rng, count = np.random.default_rng(0), round(seconds * RATE)
    hertz, sound = np.fft.rfftfreq(2 * count, 1 / RATE), rng.normal(0, 1e-3, (count, len(microphones)))
    for line, start_t, position in turns:
        metres = np.linalg.norm(np.subtract(microphones, position), axis=1)
        tails = rng.normal(0, 0.012, (len(metres), 4000)) * np.exp(-np.arange(4000) / 900) * (np.arange(4000) > 200)
        paths = np.exp(-2j * np.pi * hertz * metres[:, None] / 343) + np.fft.rfft(tails, 2 * count)
        dry = np.pad(0.05 * voice(line) / voice(line).std(), (round(start_t * RATE), 0))
        sound += np.fft.irfft(np.fft.rfft(dry, 2 * count) * paths)[:, :count].T
    return sound.astype(np.float32)


def heard(folder, microphones, sound, people=0, controls=()):
    """A function that gives the snapshots between two times. Any `people` are in view, with still lips."""
    scene = Silent(people=people, seconds=len(sound) / RATE, microphones_m=microphones)
    rig = write_rig(scene, folder)
    pipeline, snapshots = Pipeline(rig if people else replace(rig, camera=None)), {}
    frames = (window.frames for window in windows(scene)) if people else None
    for k in range(1, len(sound) // 1920 + 1):
        window = Window(0.12 * k, Sound(sound[1920 * (k - 1) : 1920 * k], RATE), next(frames) if frames else [])
        window.controls = [control for control in controls if window.end_t - 0.12 <= control.t < window.end_t]
        snapshots[window.end_t] = pipeline.step(window)
    return lambda start_t, end_t: [snapshot for t, snapshot in snapshots.items() if start_t <= t <= end_t]


class Silent(Scene):
    def turns(self, start_t, end_t):
        return []


def talkers(snapshot):
    return [person for person in snapshot.people if person.speaking]


@pytest.mark.parametrize("microphones", [RESPEAKER, OCTAGON])
@pytest.mark.parametrize("azimuth_deg", [-150, -60, 95, 180])
def test_an_array_hears_all_round(tmp_path, microphones, azimuth_deg):
    for snapshot in heard(tmp_path, microphones, mix(microphones, 2.5, (0, 0.5, toward(azimuth_deg))))(1.2, 2.4):
        (person,) = snapshot.people
        assert (person.state, person.position_m, person.elevation_deg) == ("heard", None, None)
        assert abs((person.azimuth_deg - azimuth_deg + 180) % 360 - 180) < 4


def test_a_pair_reports_a_voice_from_behind_in_front(tmp_path):
    (person,) = heard(tmp_path, PAIR, mix(PAIR, 2.5, (0, 0.5, toward(140))))(2, 2.5)[0].people
    assert person.azimuth_deg == pytest.approx(40, abs=3)


@pytest.mark.parametrize("elevation_deg", [-25, 30])
def test_an_array_that_is_not_flat_hears_elevation(tmp_path, elevation_deg):
    snapshot = heard(tmp_path, TETRAHEDRON, mix(TETRAHEDRON, 2.5, (0, 0.5, toward(120, elevation_deg))))(2, 2.5)[0]
    (person,) = snapshot.people
    assert (person.azimuth_deg, person.elevation_deg) == pytest.approx((120, elevation_deg), abs=4)
    assert snapshot.look_at.pitch_deg == pytest.approx(elevation_deg, abs=4)


def test_a_voice_behind_is_not_credited_to_the_silent_face_that_mirrors_it(tmp_path):
    x, y, _ = Scene(people=1).position_m(0, 0)
    for snapshot in heard(tmp_path, RESPEAKER, mix(RESPEAKER, 3, (0, 0.6, (-x, y, 0))), people=1)(1.3, 2.9):
        face, behind = snapshot.people
        assert (face.state, face.speaking, behind.state, snapshot.speaker) == ("seen", False, "heard", behind.id)
        assert behind.azimuth_deg == pytest.approx(180 - face.azimuth_deg, abs=5)


def test_a_talker_whose_lips_stay_still_is_credited(tmp_path):
    sound = mix(PAIR, 3, (0, 0.6, Scene(people=1).position_m(0, 0)))
    assert all([p.state for p in talkers(s)] == ["seen"] for s in heard(tmp_path, PAIR, sound, people=1)(1.1, 2.9))


def test_a_dead_microphone_is_dropped_and_named(tmp_path):
    sound = mix(RESPEAKER, 3.5, (0, 1.2, toward(-130)))
    sound[:, 2] = 0
    snapshot = heard(tmp_path, RESPEAKER, sound)(3, 3.5)[0]
    assert snapshot.health.microphones == "degraded" and "channel 2" in snapshot.health.warnings[0]
    assert talkers(snapshot)[0].azimuth_deg == pytest.approx(-130, abs=5)


def test_in_overlap_both_speak_and_the_floor_passes_only_when_the_first_stops(tmp_path):
    first_end_t = 0.5 + len(voice(0)) / RATE
    second_end_t = first_end_t - 1.2 + len(voice(2)) / RATE
    during = heard(tmp_path, PAIR, mix(PAIR, 11, (0, 0.5, toward(30)), (2, first_end_t - 1.2, toward(-35))))
    assert {s.speaker for s in during(1.0, first_end_t - 0.1)} == {1}
    assert len(talkers(during(first_end_t - 0.4, 11)[0])) == 2
    assert {s.speaker for s in during(first_end_t + 0.6, second_end_t + 2.8)} == {2}
    assert {s.speaker for s in during(second_end_t + 3.6, 11)} == {None}


def test_look_at_is_a_pose_on_the_base(tmp_path):
    turned = [Control(0.0, head=NeckPose(50.0, 0.0))]
    snapshot = heard(tmp_path, PAIR, mix(PAIR, 2.5, (0, 0.5, toward(-20))), controls=turned)(2, 2.5)[0]
    assert snapshot.look_at.yaw_deg == pytest.approx(30, abs=2) and snapshot.head == HeadPose(50.0, 0.0)


def test_the_robots_voice_is_nobody_but_someone_can_talk_over_it(tmp_path):
    loudspeaker = (0.15, 0.03, -0.1)
    sound = mix(PAIR, 6, (0, 0.5, loudspeaker), (2, 3.3, loudspeaker), (1, 3.4, toward(-40)))
    during = heard(tmp_path, PAIR, sound, controls=[Control(0.45, robot_speaking=True)])
    assert not any(snapshot.people for snapshot in during(0, 3.3))
    need(SHARED.is_dir(), "Silero, to hear anyone over a voice that is not cancelled")
    over = [person.azimuth_deg for snapshot in during(4.2, 5.7) for person in talkers(snapshot)]
    assert len(over) >= 8 and over == pytest.approx([-40] * len(over), abs=5)


def test_samples_that_are_not_numbers_do_no_lasting_harm(tmp_path):
    sound = mix(PAIR, 4, (0, 1.5, toward(25)))
    sound[3000:3010, 0], sound[5000, 1] = np.nan, np.inf
    assert talkers(heard(tmp_path, PAIR, sound)(3.5, 4)[0])[0].azimuth_deg == pytest.approx(25, abs=3)


def in_room(folder, microphones, *sources, **options):
    """The exam's figures for a simulated room, with voices and noises that nothing was fitted to."""
    room = rooms.Room(microphones, list(sources), seconds=10, roughness=0.4, held_out=True, **options)
    folder = rooms.write(room, folder, np.random.default_rng(21))
    return scoring.tally(folder, scoring.replay(folder)).figures()


TURNS = [(1.0, 4.5), (5.5, 9.5)]


@pytest.mark.parametrize(("kind", "position_m"), [("fan", (0.5, -0.8, 0.0)), ("servo", (-0.05, -0.03, -0.1))])
def test_a_machine_6_db_under_the_voice_is_nobody(shared, tmp_path, kind, position_m):
    machine = rooms.Source(np.array(position_m), [(0, 10)], kind, level=0.5 * np.linalg.norm(position_m) / 1.5)
    figures = in_room(tmp_path, rooms.RESPEAKER, rooms.Source(rooms.spot(40), TURNS, directivity=1.6), machine)
    assert figures["look_error_%"] < 5 and figures["phantom_%"] < 10 and figures["spare_ids"] == 0


@pytest.mark.parametrize("speed_mps", [-0.8, 1.5])
def test_someone_who_walks_round_the_head_keeps_their_id(shared, tmp_path, speed_mps):
    walker = rooms.Source(rooms.spot(40, 1.7), TURNS, directivity=1.6, speed_mps=speed_mps)
    figures = in_room(tmp_path, rooms.RESPEAKER, walker)
    assert figures["speaker_error_%"] < 25 and figures["spare_ids"] == 0


@pytest.mark.parametrize("is_solid", [False, True])
def test_a_talker_is_not_split_by_a_ring_of_six_or_a_head_that_the_rig_leaves_out(shared, tmp_path, is_solid):
    talker = rooms.Source(rooms.spot(-110, 1.2, 0.4), TURNS, directivity=1.6)
    figures = in_room(tmp_path, rooms.ring(6, 0.06), talker, is_solid=is_solid)
    assert figures["speaker_error_%"] < 12 and figures["spare_ids"] == 0

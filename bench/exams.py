"""The sets of recordings that the figures come from, made on first use."""

from bench.material import SHARED, made
from bench.scoring import HELD_OUT_SEEDS

HARD_OF_HEARING = ("barge_in", "fan")
DEPTH_SCENES = ("around", "desk", "brisk", "sweeping", "driving", "portraits")


def recordings(folder, only=(), but=()):
    found = (truth.parent for truth in sorted(folder.glob("*/truth.jsonl")))
    return [each for each in found if each.name not in but and (not only or each.name in only)]


def scenes(seeds=HELD_OUT_SEEDS[:1], only=()):
    """Of an ideal head."""
    each = (recording for seed in seeds for recording in recordings(made("compose", only, seed=seed), only))
    return [recording for recording in each if (recording / "video.avi").exists()]


def rough(head, seeds=HELD_OUT_SEEDS, only=(), but=()):
    return [each for seed in seeds for each in recordings(made("rough", only, seed=seed, head=head), only, but)]


def films(head, with_sound=False):
    return [each for each in recordings(made("films", head=head)) if (each / "audio.wav").exists() or not with_sound]


def sounds(seeds=HELD_OUT_SEEDS):
    return [each for seed in seeds for each in recordings(made("sounds", seed=seed))]


def real(kind, prefix=""):
    return [each for each in recordings(SHARED / "data" / kind) if each.name.startswith(prefix)]


EXAMS = {
    "ideal": scenes,
    "rough-stereo": lambda: rough("stereo-ring", but=HARD_OF_HEARING),
    "rough-single": lambda: rough("single-ring", but=HARD_OF_HEARING),
    "rough-depth": lambda: rough("depth-ring", HELD_OUT_SEEDS[:1], DEPTH_SCENES),
    "fan": lambda: rough("stereo-ring", only=["fan"]),
    "barge-in": lambda: rough("stereo-ring", only=["barge_in"]),
    "fan-ears": lambda: rough("stereo-ears", only=["fan"]),
    "barge-in-ears": lambda: rough("stereo-ears", only=["barge_in"]),
    "films-stereo": lambda: films("stereo-ring"),
    "films-single": lambda: films("single-ring"),
    "films-one-microphone": lambda: films("single-one", with_sound=True),
    "sounds": sounds,
    "real-arrays": lambda: real("arrays"),
    "real-pairs": lambda: real("microphones", "aira"),
    "real-triangles": lambda: real("microphones", "triangle"),
}

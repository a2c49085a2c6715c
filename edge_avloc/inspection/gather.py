"""Copies the last clustering out as `Internals`. None of this runs unless someone asks."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from edge_avloc.fusion.clustering import Clustering
from edge_avloc.fusion.track import Track
from edge_avloc.fusion.tracker import Tracker
from edge_avloc.inspection.internals import Cluster, Internals, Pixel, Point
from edge_avloc.observations.heard import Heard, Wiring
from edge_avloc.rig.geometry import Pose

Projection = Callable[[np.ndarray], list[Pixel] | None]  # from the head frame into each camera's picture


def inspect(
    tracker: Tracker,
    pose: Pose,
    project: Projection | None,
    wiring: Wiring | None,
    heard: Heard | None,
    faults: dict[str, str],
) -> Internals:
    clustering = tracker.clustering
    seconds, owners = _assign_itds(clustering)
    places = wiring.places if wiring else ()
    return Internals(
        points=[point for track in tracker.tracks if project for point in _points(track, tracker.t, pose, project)],
        pairs=[(places[i], places[j]) for i, j in heard.array.pairs] if heard and heard.array else [],
        longest_itd_s=clustering.array.longest_itd_s,
        itds_s=seconds.tolist(),
        itd_reliabilities=clustering.itds.reliability.tolist(),
        itd_owners=owners,
        clusters=_clusters(clustering),
        speech_probability=heard.speech.highest if heard else None,
        faults=faults,
        lips={t.id: t.face.lips for t in tracker.tracks if t.id and t.face and t.face.lips is not None},
    )


def _points(track: Track, t: float, pose: Pose, project: Projection) -> Iterator[Point]:
    """Not every picture is looked at, so a walker's points are carried on to `t`, and stay on the face."""
    if not (face := track.face) or track.last_seen_t is None:
        return
    walked_m = (t - track.last_seen_t) * track.velocity @ pose.rotation
    for centre_m, offset_m in zip(face.points_m + walked_m, face.offsets_m):
        if pixels := project(centre_m + offset_m):
            yield Point(pixels, tuple(centre_m.tolist()), track.id)


def _assign_itds(clustering: Clustering) -> tuple[np.ndarray, list[int | None]]:
    """Each cell's ITDs, unwrapped toward its likeliest source, and that source's id."""
    itds, ids = clustering.itds, [*(track.id for track in clustering.tracks), None]
    columns = [*range(len(clustering.tracks)), -1]  # the last is the outliers'
    classes = clustering.mixture.itd_posterior[: len(itds.band), columns].argmax(axis=1)
    centres_s = np.vstack([clustering.itd_means_s, np.zeros(len(clustering.array.pairs))])[classes]
    period_s = itds.period_s[:, None]
    return itds.seconds - period_s * np.rint((itds.seconds - centres_s) / period_s), [ids[n] for n in classes]


def _clusters(clustering: Clustering) -> list[Cluster]:
    mixture, itds = clustering.mixture, clustering.itds
    spread_s = math.sqrt(np.median(itds.variance_s2)) if len(itds.band) else 0.0
    return [
        Cluster(
            id=track.id,
            itd_s=mixture.itd_mean[n].tolist(),
            itd_spread_s=spread_s * math.sqrt(mixture.itd_scale[n]),
            itd_share=mixture.itd_share[n].item(),
        )
        for n, track in enumerate(clustering.tracks)
    ]

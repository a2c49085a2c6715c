"""Copies the last clustering out as `Internals`. None of this runs unless someone asks."""

import numpy as np

from edge_avloc.fusion.tracker import Tracker
from edge_avloc.hearing.ears import Ears
from edge_avloc.inspection.internals import Cluster, Internals, Point
from edge_avloc.observations.heard import Heard
from edge_avloc.observations.seen import Seen
from edge_avloc.vision.optics import Optics


def inspect(
    tracker: Tracker,
    optics: Optics | None,
    ears: Ears | None,
    seen: Seen | None,
    heard: Heard | None,
    faults: dict[str, str],
) -> Internals:
    clustering = tracker.clustering
    m, itds, array = clustering.mixture, clustering.itds, clustering.array
    ids = [*(track.id for track in clustering.tracks), None]
    classes = [*range(len(clustering.tracks)), -1]
    itd_classes = m.itd_posterior[: len(itds.band), classes].argmax(axis=1)
    centres_s = np.vstack([clustering.itd_means_s, np.zeros(len(array.pairs))])[itd_classes]
    period_s = itds.period_s[:, None]
    spread_s = float(np.sqrt(np.median(itds.variance_s2))) if len(itds.band) else 0.0

    points = [
        Point(pixels, tuple(centre.tolist()), track.id)
        for track in tracker.tracks
        if track.face and optics
        for centre, offset in zip(track.face.points_m, track.face.offsets_m)
        if (pixels := optics.frame_pixels(centre + offset))
    ]
    return Internals(
        frame_t=seen.t if seen else None,
        points=points,
        pairs=[(ears.wiring.places[i], ears.wiring.places[j]) for i, j in ears.array.pairs]
        if ears and ears.array
        else [],
        longest_itd_s=array.longest_itd_s,
        itds_s=(itds.seconds - period_s * np.rint((itds.seconds - centres_s) / period_s)).tolist(),
        itd_reliabilities=itds.reliability.tolist(),
        itd_owners=[ids[n] for n in itd_classes],
        clusters=[
            Cluster(
                t.id,
                m.itd_mean[n].tolist(),
                spread_s * m.itd_scale[n].item() ** 0.5,
                m.itd_share[n].item(),
                t.weight.value,
            )
            for n, t in enumerate(clustering.tracks)
        ],
        speech_probability=heard.speech.highest if heard else 0.0,
        faults=faults,
        lips={t.id: t.face.lips for t in clustering.tracks if t.id and t.face and t.face.lips is not None},
    )

"""Whom to look at."""

from edge_avloc.fusion.track import Track

HOLD_S = 3.0  # through a pause, if nobody else speaks
SURE = 0.7  # the probability at which a new talker takes over


def choose_speaker(current: Track | None, listed: list[Track], t: float) -> Track | None:
    """In overlap the floor stays with whoever had it."""
    if current and (current not in listed or t - (current.voice.spoke_t or 0.0) > HOLD_S):
        current = None
    if current and current.voice.speaking:
        return current
    talking = [track for track in listed if track.voice.speaking and (not current or track.voice.probability > SURE)]
    return max(talking, key=lambda track: track.voice.probability, default=current)

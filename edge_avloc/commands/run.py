"""`edge-avloc run`: the live service."""

import logging
import os
from contextlib import ExitStack, closing
from pathlib import Path

from edge_avloc.capture.live import LiveSource
from edge_avloc.rig.settings import Rig, load_rig
from edge_avloc.service.control import ControlSocket
from edge_avloc.service.publisher import Publisher
from edge_avloc.service.reports import HealthLog, Systemd
from edge_avloc.service.signals import until_stopped
from edge_avloc.service.tap import Tap

log = logging.getLogger(__name__)


def main(rig_path: Path | None) -> None:
    serve(load_rig(rig_path))


def serve(rig: Rig) -> None:
    with ExitStack() as stack:
        publisher = stack.enter_context(closing(Publisher(rig.network.publish)))
        control = stack.enter_context(closing(ControlSocket(rig.network.control)))
        tap = stack.enter_context(closing(Tap(rig))) if rig.network.tap else None
        systemd, health_log = Systemd(), HealthLog()
        source = stack.enter_context(closing(LiveSource(rig)))
        stack.callback(systemd.close)

        from edge_avloc.pipeline import Pipeline  # slow, so the devices open meanwhile
        from edge_avloc.runtime.process import claim_process
        from edge_avloc.service.voices import VoiceServer

        pipeline = Pipeline(rig, rig.camera.size if rig.camera else None)
        has_voices = rig.network.tap and rig.microphones
        voices = stack.enter_context(closing(VoiceServer(rig.network))) if has_voices else None
        claim_process()
        log.info(f"Publishing on {rig.network.publish}; control on {rig.network.control}.")
        for window in until_stopped(source):
            control.inbox.fill(window)
            snapshot = pipeline.step(window)
            publisher.send(snapshot)
            if tap:
                tap.offer(window, snapshot, pipeline)
            systemd.progress(snapshot)
            health_log.note(snapshot.health)
            if voices:
                voices.offer(snapshot, pipeline)
    if source.hangs:  # an orderly exit would wait for the driver
        os._exit(0)

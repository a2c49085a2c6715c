"""`edge-avloc run`: the live service."""

import logging
import os
from contextlib import ExitStack, closing
from pathlib import Path

from edge_avloc.capture.live import LiveSource
from edge_avloc.rig.settings import load_rig
from edge_avloc.service.control import ControlSocket
from edge_avloc.service.publisher import Publisher
from edge_avloc.service.reports import HealthLog, Systemd
from edge_avloc.service.signals import until_stopped
from edge_avloc.service.tap import Tap

log = logging.getLogger(__name__)


def main(rig_path: Path | None) -> None:
    rig = load_rig(rig_path)
    with ExitStack() as stack:
        publisher = stack.enter_context(closing(Publisher(rig.network.publish)))
        control = stack.enter_context(closing(ControlSocket(rig.network.control)))
        tap = stack.enter_context(closing(Tap(rig))) if rig.network.tap else None
        systemd, health_log = Systemd(), HealthLog()
        source = stack.enter_context(closing(LiveSource(rig)))
        stack.callback(systemd.close)

        from edge_avloc.pipeline import Pipeline  # slow, so the devices open meanwhile

        pipeline = Pipeline(rig, rig.camera.size if rig.camera else None)
        log.info(f"Publishing on {rig.network.publish}; control on {rig.network.control}.")
        for window in until_stopped(source):
            control.inbox.fill(window)
            snapshot = pipeline.step(window)
            publisher.send(snapshot)
            if tap:
                tap.offer(window, snapshot, pipeline)
            systemd.progress(snapshot)
            health_log.note(snapshot.health)
    if source.hangs:  # an orderly exit would wait for the driver
        os._exit(0)

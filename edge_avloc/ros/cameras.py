"""The camera's topics: pictures, paired by their stamps, and their `camera_info`."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from edge_avloc.errors import InputError
from edge_avloc.rig.settings import Camera
from edge_avloc.ros import images
from edge_avloc.ros.camera_info import calibration_entries, is_same_lens
from edge_avloc.ros.diagnostics import SILENCE_S
from edge_avloc.ros.parameters import Parameters
from edge_avloc.ros.stamps import now_t, seconds
from edge_avloc.ros.topics import Topic, is_remapped

QUEUE_DEPTH = 8
SAME_MOMENT_S = 0.017  # half a frame at 30 fps, so that two free-running cameras always find each other
TRANSPORTS = ("compressed", "compressedDepth")


class Stream(NamedTuple):
    keyword: str  # of `push_frame`
    folder: str  # of its topics, before any remapping
    transport: str


def _streams(camera: Camera, parameters: Parameters) -> list[Stream]:
    transport = parameters.image_transport
    if camera.kind == "stereo" and not parameters.side_by_side:
        return [Stream("pixels", "left/", transport), Stream("right", "right/", transport)]
    depth = [Stream("depth_mm", "depth/", parameters.depth_transport)] if camera.kind == "depth" else []
    return [Stream("pixels", "", transport), *depth]


class Cameras:
    """Calls `push_frame` as on a `Localizer`, and `calibrate` with each new set of calibration files' entries."""

    def __init__(
        self,
        node: Node,
        camera: Camera,
        parameters: Parameters,
        push_frame: Callable[..., None],
        calibrate: Callable[[list[dict[str, Any]]], None],
    ) -> None:
        if camera.kind == "stereo" and parameters.side_by_side and not camera.calibration:
            raise InputError("One camera_info cannot describe a side-by-side pair. Give the rig a `calibration`.")
        self._node, self._camera, self._push_frame, self._calibrate = node, camera, push_frame, calibrate
        self._waiting: dict[str, deque[tuple[float, Any]]] = {}  # by keyword, for their partners
        self._lenses: dict[str, dict[str, Any]] = {}  # likewise
        self._paired_t = 0.0  # the stamp of the last whole frame, or else of the first picture
        self.optical_frame = ""
        self.picture_topics: list[Topic] = []
        self.info_topics: list[Topic] = []
        for stream in _streams(camera, parameters):
            self._subscribe(stream)

    def _subscribe(self, stream: Stream) -> None:
        """Names follow image_transport: the transport is a subtopic of the picture, and camera_info its sibling."""
        node, name = self._node, f"{stream.folder}image_raw"
        base, _, transport = node.resolve_topic_name(name).rpartition("/")
        if transport not in TRANSPORTS:
            base, transport = f"{base}/{transport}", stream.transport
        name, kind = (name, Image) if transport == "raw" else (f"{base}/{transport}", CompressedImage)
        self._waiting[stream.keyword] = deque(maxlen=QUEUE_DEPTH)
        self.picture_topics.append(Topic(node, name, kind, partial(self._on_image, stream.keyword), depth=QUEUE_DEPTH))
        if stream.keyword == "depth_mm" or self._camera.calibration:
            return
        folder, _, leaf = base.rpartition("/")
        name = f"{stream.folder}camera_info"
        name = name if is_remapped(node, name) else f"{folder}/camera_info"
        use = partial(self._on_info, stream.keyword, leaf.startswith("image_rect"))
        if_absent = "The rig's fov_deg serves." if self._camera.fov_deg else ""
        self._lenses[stream.keyword] = {}
        self.info_topics.append(Topic(node, name, CameraInfo, use, depth=1, latched=True, if_absent=if_absent))

    def _on_info(self, keyword: str, rectified: bool, info: CameraInfo) -> None:
        if not info.k[0] and self._camera.fov_deg:
            return
        entries = calibration_entries(info, rectified)
        if not is_same_lens(entries, self._lenses[keyword]):
            lenses = self._lenses | {keyword: entries}
            if all(lenses.values()):
                self._calibrate(list(lenses.values()))
            self._lenses = lenses

    def _on_image(self, keyword: str, image: Image | CompressedImage) -> None:
        t = seconds(image.header.stamp)
        if not t:
            raise InputError("The pictures have no stamps. Have the driver fill in header.stamp.")
        pixels = images.depth_mm(image) if keyword == "depth_mm" else images.picture(image)
        queue = self._waiting[keyword]
        if queue and t < queue[-1][0]:  # a bag has looped
            queue.clear()
        queue.append((t, pixels))
        self._paired_t = self._paired_t or t
        self._push_pairs()
        if keyword == "pixels":
            self.optical_frame = image.header.frame_id
            if abs(t - self._paired_t) > SILENCE_S:
                self._do_without_partner(pixels, t)

    def _do_without_partner(self, pixels: Any, t: float) -> None:
        if self._camera.kind == "depth":
            self._push_frame(pixels=pixels, t=t)
        partner = self.picture_topics[-1]
        if partner.is_flowing(now_t(self._node)):
            raise InputError(
                f"No stamp on {partner.name} is within {1000 * SAME_MOMENT_S:.0f} ms of a picture's. Have the driver "
                "synchronise them (for a RealSense, enable_sync:=true)."
            )

    def _push_pairs(self) -> None:
        queues = self._waiting.values()
        while all(queues):
            times = [queue[0][0] for queue in queues]
            if max(times) - min(times) > SAME_MOMENT_S:
                min(queues, key=lambda queue: queue[0][0]).popleft()
                continue
            self._paired_t = times[0]
            self._push_frame(t=times[0], **{keyword: queue.popleft()[1] for keyword, queue in self._waiting.items()})

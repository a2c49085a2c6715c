"""USB and other V4L2 cameras, through OpenCV."""

import errno
import fcntl
import os
import struct
import time
from pathlib import Path

import cv2

from edge_avloc.capture.camera import LiveCamera, Shot, frame_bytes
from edge_avloc.capture.device import DeviceError
from edge_avloc.rig.settings import DEVICE_FORMATS, Camera
from edge_avloc.windows.window import is_too_large

VIDIOC_REQBUFS = 0xC0145608
NO_BUFFERS = struct.pack("5I", 0, 1, 1, 0, 0)  # count 0, for video capture, memory-mapped

READ_TIMEOUT_S = 2  # OpenCV's own is 10
FIRST_FRAME_S = 7.0  # some cameras take several seconds to start, and start anew whenever they are reopened
MAX_NODES = 256  # the kernel's limit


class V4l2Camera(LiveCamera):
    def __init__(self, path: str, settings: Camera, size: tuple[int, int]) -> None:
        super().__init__(f"Camera {path}", settings, size)
        self._path = path
        os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", str(READ_TIMEOUT_S))

    def _stream(self) -> None:
        self._changed_t = float("inf")  # opening may take its time
        video = cv2.VideoCapture(self._path, cv2.CAP_V4L2)
        try:
            if not video.isOpened():
                raise self._why_closed()
            pixel_format, size = self._set_mode(video)
            stamped: bool | None = None
            opened_t = time.monotonic()
            while not self._reopen.is_set():
                asked_t, (delivered, raw) = time.monotonic(), video.read()
                now, t = time.monotonic(), video.get(cv2.CAP_PROP_POS_MSEC) / 1000
                if not delivered:
                    if stamped is not None:
                        return
                    if now - asked_t < READ_TIMEOUT_S / 2 or now - opened_t > FIRST_FRAME_S:  # failed, or gave up
                        raise DeviceError("camera", "stalled", str(self._stalled))
                    self._opened()
                    continue
                if stamped is None:
                    stamped, self._changed_t = 0 <= now - t < 1, now  # some drivers stamp on another clock
                    self._delivering()
                if pixel_format == "MJPG" or raw.size == frame_bytes(pixel_format, size):  # USB can cut a frame short
                    t = t if stamped else now - 1 / self._settings.fps
                    self.shots.append(Shot(t, size, pixel_format, raw.ravel()))
        finally:
            video.release()

    def _set_mode(self, video: cv2.VideoCapture) -> tuple[str, tuple[int, int]]:
        """Asks for the rig's mode, and returns the format and size that the driver chose."""
        video.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*(self._settings.format or "MJPG")))
        video.set(cv2.CAP_PROP_FRAME_WIDTH, self._size[0])
        video.set(cv2.CAP_PROP_FRAME_HEIGHT, self._size[1])
        video.set(cv2.CAP_PROP_FPS, self._settings.fps)
        video.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        pixel_format = struct.pack("<I", int(video.get(cv2.CAP_PROP_FOURCC)) & 0xFFFFFFFF).decode("latin-1")
        width, height = int(video.get(cv2.CAP_PROP_FRAME_WIDTH)), int(video.get(cv2.CAP_PROP_FRAME_HEIGHT))
        if pixel_format not in DEVICE_FORMATS:
            raise self._fail("unsuitable", f"gives {pixel_format!r}, not MJPG or YUYV. Read it through a `command`.")
        lens_width = width * len(self._settings.sources) // self._settings.lenses
        if is_too_large((lens_width, height)) or (self._settings.size and (width, height) != self._size):
            raise self._fail(
                "unsuitable",
                f"gives {width}x{height}, not {self._size[0]}x{self._size[1]}. Set `size` to one camera's share of "
                f"a mode that it has, such as [{lens_width}, {height}].",
            )
        return pixel_format, (width, height)

    def _why_closed(self) -> DeviceError:
        """OpenCV gives no reason, so ask the kernel."""
        try:
            with open(self._path, "r+b", buffering=0) as node:
                fcntl.ioctl(node, VIDIOC_REQBUFS, NO_BUFFERS)
        except PermissionError:
            remedy = "Run `sudo usermod -aG video $USER` and log in again."
            return self._fail("forbidden", f"may not be opened by this user. {remedy}")
        except OSError as error:
            if error.errno == errno.EBUSY:
                return self._fail("busy", f"is held by another program. Stop it; `fuser -v {self._path}` names it.")
            if error.errno in (errno.ENOENT, errno.ENODEV, errno.ENXIO):
                return self._fail(
                    "absent", "is not there. Plug it in, or set `device` to one that `edge-avloc init` lists."
                )
        return self._fail("unsuitable", "does not capture video. Set `device` to one that `edge-avloc init` lists.")


def list_cameras(dev: Path = Path("/dev")) -> list[Path]:
    """Each camera by a name that survives a reboot: its serial number if it has one of its own, else its socket."""
    by_id, by_path = (sorted(dev.glob(f"v4l/{kind}/*-video-index0")) for kind in ("by-id", "by-path"))
    by_socket = {link.resolve(): link for link in by_path if "usb" in link.name}
    by_serial = {link.resolve(): link for link in by_id}
    twins = len(by_serial) < len(by_socket)  # cameras with the same serial number share one link
    nodes = (dev / f"video{number}" for number in range(MAX_NODES))
    return sorted((by_socket if twins else by_serial).values()) or [node for node in nodes if os.path.exists(node)]

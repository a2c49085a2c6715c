"""Face detectors. Each takes a grey picture and returns rows of (centre x, centre y, height, score)."""

from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from edge_avloc.inference import open_session


class Detector(Protocol):
    name: str
    smallest_px: float  # the height of the smallest face that it finds reliably
    pixels_per_window: int  # how much searching it may do in a window
    confirmations: int  # how often it must find a face before that is a person

    def __call__(self, picture: np.ndarray, largest_px: float) -> np.ndarray: ...


class YuNet:
    """Run by onnxruntime, which takes a third of the time that OpenCV's own `FaceDetectorYN` does."""

    name = "yunet"
    smallest_px = 14.0
    pixels_per_window = 60_000
    confirmations = 1
    MIN_SCORE = 0.6
    STRIDES = (8, 16, 32)

    def __init__(self, path: Path) -> None:
        import onnx  # slow to import, and needed only here

        model = onnx.load(path)  # saved for 640x640, though its convolutions take any multiple of 32
        height, width = model.graph.input[0].type.tensor_type.shape.dim[2:]
        height.dim_param, width.dim_param = "height", "width"
        del model.graph.value_info[:]
        self._session = open_session(model.SerializeToString())
        self._outputs = [f"{kind}_{stride}" for stride in self.STRIDES for kind in ("cls", "obj", "bbox")]

    def __call__(self, picture: np.ndarray, largest_px: float) -> np.ndarray:
        height, width = picture.shape
        blob = np.zeros((1, 3, height + -height % 32, width + -width % 32), np.float32)
        blob[0, :, :height, :width] = picture
        outputs = self._session.run(self._outputs, {"input": blob})
        faces = []
        for stride, is_face, is_object, boxes in zip(self.STRIDES, outputs[::3], outputs[1::3], outputs[2::3]):
            squared_scores = (is_face * is_object).ravel()
            for cell in np.flatnonzero(squared_scores > self.MIN_SCORE**2).tolist():
                row, column = divmod(cell, blob.shape[3] // stride)
                dx, dy, _, log_height = boxes[0, cell].tolist()
                x, y = (column + dx) * stride - 0.5, (row + dy) * stride - 0.5
                faces.append((x, y, np.exp(log_height) * stride, squared_scores[cell] ** 0.5))
        return _merge(np.array(faces).reshape(-1, 4))


def _merge(faces: np.ndarray) -> np.ndarray:
    """One row for each face: the mean of the boxes on it, which is steadier than the best one."""
    merged = []
    while len(faces):
        best = faces[faces[:, 3].argmax()]
        same = np.abs(faces[:, :2] - best[:2]).max(axis=1) < 0.4 * best[2]
        merged.append([*faces[same, :3].mean(axis=0), best[3]])
        faces = faces[~same]
    return np.array(merged).reshape(-1, 4)


class ViolaJones:
    name = "viola-jones"
    smallest_px = 20.0
    pixels_per_window = 50_000
    confirmations = 2

    def __init__(self) -> None:
        self._cascade = cv2.CascadeClassifier(str(Path(cv2.__file__).parent / "data/haarcascade_frontalface_alt2.xml"))

    def __call__(self, picture: np.ndarray, largest_px: float) -> np.ndarray:
        close_up = picture.size < 10_000  # small enough to afford finer steps of scale
        largest = (round(largest_px),) * 2
        boxes, votes = self._cascade.detectMultiScale2(
            picture, 1.08 if close_up else 1.2, 3 if close_up else 1, maxSize=largest
        )
        faces = [(x + w / 2 - 0.5, y + h / 2 - 0.5, h, n / (n + 3)) for (x, y, w, h), n in zip(boxes, votes)]
        return np.array(faces).reshape(-1, 4)

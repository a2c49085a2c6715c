"""Face detectors. Each takes a BGR picture and returns rows of (centre x, centre y, height, score)."""

import math
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from edge_avloc.runtime.inference import open_session


class Detector(Protocol):
    name: str
    smallest_px: tuple[float, float]  # the smallest face that it finds reliably, in colour and in grey
    pixels_per_window: int  # how much searching it may do in a window
    sure: tuple[float, float]  # the score that starts a face: in the range searched, and beyond, where all is blurred
    confirmations: int  # how often it must find a face before that is a person

    def __call__(self, picture: np.ndarray, heights_px: tuple[float, float], close_up: bool) -> np.ndarray:
        """Faces outside `heights_px` may be skipped. A search is hasty and lenient, and a `close_up` thorough."""


def _gain(picture: np.ndarray) -> float:
    """Detectors are trained on well-lit pictures."""
    return min(max(120 / (cv2.mean(picture)[1] + 1e-3), 1.0), 12.0)


class YuNet:
    """Run by onnxruntime, which takes a third of the time that OpenCV's own `FaceDetectorYN` does."""

    name = "yunet"
    smallest_px = (14.0, 19.0)
    pixels_per_window = 55_000
    sure = (0.75, 0.86)
    confirmations = 1
    STRIDES = (8, 16, 32)

    def __init__(self, path: Path) -> None:
        import onnx  # slow to import, and needed only here

        model = onnx.load(path)  # saved for 640x640, though its convolutions take any multiple of 32
        height, width = model.graph.input[0].type.tensor_type.shape.dim[2:]
        height.dim_param, width.dim_param = "height", "width"
        del model.graph.value_info[:]
        self._session = open_session(model.SerializeToString())
        self._outputs = [f"{kind}_{stride}" for stride in self.STRIDES for kind in ("cls", "obj", "bbox")]

    def __call__(self, picture: np.ndarray, heights_px: tuple[float, float], close_up: bool) -> np.ndarray:
        height, width = picture.shape[:2]
        blob = np.zeros((1, 3, height + -height % 32, width + -width % 32), np.float32)
        blob[0, :, :height, :width] = cv2.split(cv2.convertScaleAbs(picture, alpha=_gain(picture)))
        outputs = self._session.run(self._outputs, {"input": blob})
        least, boxes = 0.5 if close_up else 0.35, []
        for stride, is_face, is_object, shapes in zip(self.STRIDES, outputs[::3], outputs[1::3], outputs[2::3]):
            squared_scores = (is_face * is_object).ravel()
            for cell in (squared_scores > least**2).nonzero()[0].tolist():
                row, column = divmod(cell, blob.shape[3] // stride)
                dx, dy, _, log_height = shapes[0, cell].tolist()
                x, y = (column + dx) * stride - 0.5, (row + dy) * stride - 0.5
                boxes.append((x, y, math.exp(log_height) * stride, math.sqrt(squared_scores[cell])))
        return _merge(boxes)


def _merge(boxes: list[tuple[float, float, float, float]]) -> np.ndarray:
    """One row for each face: the mean of the boxes on it, which is steadier than the best one."""
    faces = []
    while boxes:
        x, y, height, score = max(boxes, key=lambda box: box[3])
        same = [box for box in boxes if math.hypot(box[0] - x, box[1] - y) <= 0.5 * height]
        faces.append([*(sum(box[k] for box in same) / len(same) for k in range(3)), score])
        boxes = [box for box in boxes if box not in same]
    return np.array(faces).reshape(-1, 4)


class ViolaJones:
    """Its score is the number of overlapping boxes that it finds on a face."""

    name = "viola-jones"
    smallest_px = (20.0, 20.0)
    pixels_per_window = 50_000
    sure = (14.0, math.inf)
    confirmations = 2
    LIKELY = 8

    def __init__(self) -> None:
        self._frontal, self._second_opinion, self._profile = (
            cv2.CascadeClassifier(str(Path(cv2.__file__).parent / f"data/haarcascade_{name}.xml"))
            for name in ("frontalface_alt2", "frontalface_alt", "profileface")
        )

    def __call__(self, picture: np.ndarray, heights_px: tuple[float, float], close_up: bool) -> np.ndarray:
        grey = cv2.convertScaleAbs(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), alpha=_gain(picture))
        smallest, largest = ((round(height),) * 2 for height in heights_px)

        def find(cascade: cv2.CascadeClassifier, step: float, flip: int = 1) -> list[list[float]]:
            boxes, votes = cascade.detectMultiScale2(grey[:, ::flip], step, 1, minSize=smallest, maxSize=largest)
            middle = (grey.shape[1] - 1) / 2
            return [
                [middle + flip * (x + w / 2 - 0.5 - middle), y + h / 2 - 0.5, h, count]
                for (x, y, w, h), count in zip(boxes, votes)
            ]

        faces = find(self._frontal, 1.08 if close_up else 1.2)
        if close_up:
            if faces and max(face[3] for face in faces) < self.sure[0]:  # two cascades are seldom fooled alike
                faces = [max(faces, key=lambda face: face[3])]
                faces[0][3] += max((face[3] for face in find(self._second_opinion, 1.08)), default=0)
            faces = [face for face in faces if face[3] >= self.LIKELY]
            faces = faces or find(self._profile, 1.12) or find(self._profile, 1.12, flip=-1)
        return np.array(faces, float).reshape(-1, 4)

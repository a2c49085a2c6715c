"""Face detectors. Each takes an upright BGR picture, and returns the faces in it."""

import math
from pathlib import Path
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from edge_avloc.runtime.inference import open_session
from edge_avloc.runtime.onnx_file import with_any_size

# Evidence for a face, as log odds. One look never settles it, since the next would repeat its mistake.
FAINT, LIKELY, CERTAIN = 0.3, 1.5, 3.0
TILE_PX = 32  # YuNet's pictures are padded to a multiple of this, so any part of one costs as much as the whole


class Box(NamedTuple):
    x: float  # of its centre
    y: float
    height: float
    evidence: float
    facing: bool  # whether the face is turned to the camera, within about 30 degrees
    mouth: complex = 0.27j  # from the centre, right and down, as a share of the height


class Detector(Protocol):
    name: str
    smallest_px: tuple[float, float]  # the smallest face that it finds reliably, in colour and in grey
    window_px: int  # how much searching it may do in a window
    hurry_px: int  # and in one in which someone is about to be lost
    look_px: int  # how much less if a picture is decoded and its faces followed in that window
    close_up_px: int  # and for each close-up
    rest_s: float  # after a search
    missed: float  # the evidence of a close-up that finds nothing

    def __call__(self, picture: np.ndarray, heights_px: tuple[float, float], thorough: bool) -> list[Box]:
        """Faces outside `heights_px` may be skipped. Unless it is `thorough`, it is hasty and lenient."""


def _gain(picture: np.ndarray) -> float:
    """Detectors are trained on well-lit pictures."""
    return min(max(120 / (cv2.mean(picture)[1] + 1e-3), 1.0), 12.0)


class Proposal(NamedTuple):
    """One of YuNet's cells."""

    score: float
    x: float
    y: float
    height: float
    brow: complex  # each placed as `Box.mouth` is
    nose: complex
    mouth: complex


class YuNet:
    """Run by onnxruntime, which takes a third of the time that OpenCV's own `FaceDetectorYN` does."""

    name = "yunet"
    smallest_px = (14.0, 19.0)
    window_px, hurry_px, look_px, close_up_px = 120_000, 400_000, 84_000, 14_000
    rest_s = 0.0
    missed = -3.5
    SCORES = (0.6, 0.75, 0.89)  # for faint, likely and certain evidence
    TURNED_NOSE = (
        0.07  # how far the nose is beside the line from brow to mouth at 30 degrees, as a share of the face's height
    )
    STRIDES = (8, 16, 32)

    def __init__(self, path: Path) -> None:
        self._session = open_session(with_any_size(path.read_bytes(), 640))
        self._outputs = [f"{kind}_{stride}" for stride in self.STRIDES for kind in ("cls", "obj", "bbox", "kps")]

    def __call__(self, picture: np.ndarray, heights_px: tuple[float, float], thorough: bool) -> list[Box]:
        height, width = picture.shape[:2]
        blob = np.zeros((1, 3, height + -height % TILE_PX, width + -width % TILE_PX), np.float32)
        blob[0, :, :height, :width] = cv2.split(cv2.convertScaleAbs(picture, alpha=_gain(picture)))
        outputs = self._session.run(self._outputs, {"input": blob})
        least, cells = 0.5 if thorough else 0.35, []
        for k, stride in enumerate(self.STRIDES):
            is_face, is_object, shapes, landmarks = outputs[4 * k : 4 * k + 4]
            squared_scores = (is_face * is_object).ravel()
            for cell in (squared_scores > least**2).nonzero()[0].tolist():
                row, column = divmod(cell, blob.shape[3] // stride)
                dx, dy, _, log_height = shapes[0, cell].tolist()
                x, y, height = (column + dx) * stride - 0.5, (row + dy) * stride - 0.5, math.exp(log_height)
                eye, other_eye, nose, corner, other_corner = landmarks[0, cell].view(np.complex64).tolist()
                marks = (eye + other_eye) / 2, nose, (corner + other_corner) / 2
                placed = ((mark - complex(dx, dy)) / height for mark in marks)
                cells.append(Proposal(math.sqrt(squared_scores[cell]), x, y, height * stride, *placed))
        return self._merge(cells)

    def _merge(self, cells: list[Proposal]) -> list[Box]:
        """One box for each face: the mean of those that its cells propose, which is steadier than the best one."""
        boxes = []
        while cells:
            best = max(cells, key=lambda cell: cell.score)
            is_same = [math.hypot(cell.x - best.x, cell.y - best.y) <= best.height / 2 for cell in cells]
            same, cells = ([cell for cell, on in zip(cells, is_same) if on == wanted] for wanted in (True, False))
            _, x, y, height, brow, nose, mouth = (sum(values) / len(same) for values in zip(*same))
            beside = ((nose - brow) * (mouth - brow).conjugate()).imag / (abs(mouth - brow) + 1e-9)  # however it leans
            evidence = float(np.interp(best.score, self.SCORES, (FAINT, LIKELY, CERTAIN)))
            boxes.append(Box(x, y, height, evidence, abs(beside) < self.TURNED_NOSE, mouth))
        return boxes


class ViolaJones:
    """Its score is the number of overlapping boxes that it finds on a face."""

    name = "viola-jones"
    smallest_px = (20.0, 20.0)
    window_px, hurry_px, look_px, close_up_px = 56_000, 50_000, 6_000, 10_000
    rest_s = 0.3
    missed = -1.2  # it loses a face that is merely tilted
    SCORES = (8, 14, 30)  # for faint, likely and certain evidence

    def __init__(self) -> None:
        self._frontal, self._second_opinion, self._profile = (
            cv2.CascadeClassifier(str(Path(cv2.__file__).parent / f"data/haarcascade_{name}.xml"))
            for name in ("frontalface_alt2", "frontalface_alt", "profileface")
        )

    def __call__(self, picture: np.ndarray, heights_px: tuple[float, float], thorough: bool) -> list[Box]:
        grey = cv2.convertScaleAbs(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), alpha=_gain(picture))
        smallest, largest = ((round(height),) * 2 for height in heights_px)

        def find(cascade: cv2.CascadeClassifier, step: float, flip: int = 1) -> list[list[float]]:
            boxes, votes = cascade.detectMultiScale2(grey[:, ::flip], step, 1, minSize=smallest, maxSize=largest)
            middle = (grey.shape[1] - 1) / 2
            return [
                [middle + flip * (x + w / 2 - 0.5 - middle), y + h / 2 - 0.5, h, count]
                for (x, y, w, h), count in zip(boxes, votes)
            ]

        faces, facing = find(self._frontal, 1.08 if thorough else 1.2), True
        if thorough:
            if faces and max(face[3] for face in faces) < self.SCORES[1]:  # two cascades are seldom fooled alike
                faces = [max(faces, key=lambda face: face[3])]
                faces[0][3] += max((face[3] for face in find(self._second_opinion, 1.08)), default=0)
            faces = [face for face in faces if face[3] >= self.SCORES[0]]
            if not faces:
                faces, facing = find(self._profile, 1.15) or find(self._profile, 1.15, flip=-1), False
        scale = (FAINT, LIKELY, CERTAIN)
        return [Box(x, y, height, float(np.interp(votes, self.SCORES, scale)), facing) for x, y, height, votes in faces]

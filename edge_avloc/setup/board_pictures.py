"""Pictures saved in a folder: one camera's, `left*` and `right*` pairs, or both cameras side by side."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from edge_avloc.errors import InputError
from edge_avloc.rig.calibration import Size
from edge_avloc.windows.window import MAX_PICTURE_SIZE

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp")
MIN_PICTURE_PX = 64


class BoardPictures:
    """Yields a name and a grey picture for each of `lenses`, and lists in `skipped` the files that give none."""

    def __init__(self, folder: Path, lenses: int) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give the folder that holds the chessboard pictures.")
        self.size: Size | None = None
        self.skipped: list[str] = []
        self._lenses = lenses
        found = sorted([*folder.glob("*"), *folder.glob("[lLrR]*/*")])
        paths = {
            str(path.relative_to(folder)): path
            for path in found
            if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")
        }
        left, right = (
            {name.lower().replace(side, ""): name for name in paths if name.lower().startswith(side)}
            for side in ("left", "right")
        )
        if lenses == 1 and left and right:
            self.skipped.append("the pictures named right*: they are another camera's")
            self._files = {name: [paths[name]] for name in left.values()}
        elif lenses == 2 and (left or right):
            groups = [(left[key], right[key]) for key in left if key in right]
            self.skipped += [f"{(left | right)[key]}: has no partner" for key in sorted(left.keys() ^ right.keys())]
            self._files = {names[0]: [paths[name] for name in names] for names in groups}
        else:
            self._files = {name: [path] for name, path in paths.items() if path.parent == folder}
        if not self._files and lenses == 1:
            raise InputError(f"{folder} holds no pictures. Save them as PNG or JPEG files.")
        if not self._files:
            raise InputError(
                f"{folder} holds no stereo pictures. Name pairs like left01.png and right01.png, "
                "or save both cameras side by side in one picture. For one camera, add --single."
            )

    def __len__(self) -> int:
        return len(self._files)

    def __iter__(self) -> Iterator[tuple[str, list[np.ndarray]]]:
        for name, paths in self._files.items():
            pictures = [picture for path in paths if (picture := _read(path)) is not None]
            if len(pictures) < len(paths):
                self.skipped.append(f"{name}: cannot be read as a picture")
                continue
            if len(pictures) < self._lenses:
                half = pictures[0].shape[1] // 2
                pictures = [pictures[0][:, :half], pictures[0][:, half : 2 * half]]
            for picture in pictures:
                self._check_size(paths[0], (picture.shape[1], picture.shape[0]))
            yield name, pictures

    def _check_size(self, path: Path, size: Size) -> None:
        self.size = self.size or size
        found = f"{path} has {size[0]}x{size[1]} a camera"
        if size != self.size:
            raise InputError(f"{found}, but others have {self.size[0]}x{self.size[1]}. Keep pictures of one size.")
        if min(size) < MIN_PICTURE_PX or size[0] > MAX_PICTURE_SIZE[0] or size[1] > MAX_PICTURE_SIZE[1]:
            raise InputError(f"{found}. Take pictures at the size that the service will use, within 4096x2160.")


def _read(path: Path) -> np.ndarray | None:
    try:
        return cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION)
    except (OSError, cv2.error):
        return None

"""Finds the two pretrained models, and downloads them on first use."""

import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path

from edge_avloc.runtime.folders import user_cache

FOLDER_VARIABLE = "EDGE_AVLOC_MODELS"
TIMEOUT_S = 3.0

log = logging.getLogger(__name__)


class ModelError(Exception):
    """A model cannot be had."""


@dataclass(frozen=True)
class Model:
    url: str
    sha256: str
    stand_in: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def path(self) -> Path:
        """Where the file belongs, whether or not it is there."""
        return Path(os.environ.get(FOLDER_VARIABLE) or user_cache()) / self.name

    def is_present(self) -> bool:
        return os.access(self.path, os.R_OK) and hashlib.sha256(self.path.read_bytes()).hexdigest() == self.sha256

    def download(self) -> None:
        import pooch  # slow to import, and needed once

        pooch.get_logger().setLevel(logging.ERROR)
        downloader = pooch.HTTPDownloader(timeout=TIMEOUT_S)
        try:
            pooch.retrieve(self.url, self.sha256, self.name, self.path.parent, downloader=downloader)
        except OSError as error:
            raise ModelError(f"could not download {self.url} ({type(error).__name__})") from None
        except ValueError:
            raise ModelError(f"{self.url} sent a file with the wrong checksum") from None


FACES = Model(
    "https://huggingface.co/opencv/face_detection_yunet/resolve/main/face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    "Viola-Jones",
)
SPEECH = Model(
    "https://raw.githubusercontent.com/snakers4/silero-vad/v6.2.1/src/silero_vad/data/silero_vad_16k_op15.onnx",
    "7ed98ddbad84ccac4cd0aeb3099049280713df825c610a8ed34543318f1b2c49",
    "the built-in speech gate",
)


def find(*wanted: Model | None) -> list[Path | None]:
    """Each wanted model's file, or None. Says once why any stand-ins will serve."""
    failures = {}
    for model in filter(None, wanted):
        try:
            if not model.is_present():
                if os.environ.get(FOLDER_VARIABLE):
                    raise ModelError(f"{model.path} is missing or damaged")
                model.download()
        except ModelError as error:
            failures[model] = str(error)
    if failures:
        stand_ins, causes = " and ".join(model.stand_in for model in failures), "; ".join(failures.values())
        log.warning(f"Using {stand_ins}, at some cost in accuracy: {causes}. Run `edge-avloc models` when online.")
    return [model.path if model and model not in failures else None for model in wanted]

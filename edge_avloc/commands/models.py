"""`edge-avloc models`: download the models ahead of time."""

from edge_avloc.runtime import models


def main() -> int:
    status = 0
    for model in (models.FACES, models.SPEECH):
        try:
            if not model.is_present():
                model.download()
            print(f"{model.path}: ready")
        except models.ModelError as error:
            print(f"{model.path}: {error}. Check the network, or fetch the file elsewhere and copy it to this path.")
            status = 1
    return status

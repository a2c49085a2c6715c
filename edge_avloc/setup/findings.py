"""What `doctor` found."""

import msgspec

from edge_avloc.rig.calibration import Calibration


class Findings:
    def __init__(self) -> None:
        self.problems: dict[str, str] = {}  # code: cause and remedy
        self.notes: list[str] = []  # what was measured, and what could not be
        self.calibration: Calibration | None = None  # if there is a camera with a usable one

    def to_json(self) -> str:
        camera = {"baseline_m": round(self.calibration.baseline_m, 6) or None} if self.calibration else None
        problems = [{"code": code, "message": message} for code, message in self.problems.items()]
        return msgspec.json.encode({"ok": not problems, "camera": camera, "problems": problems}).decode()

    def __str__(self) -> str:
        problems = [f"PROBLEM ({code}): {message}" for code, message in self.problems.items()]
        return "\n".join([*self.notes, *(problems or ["No problem found."])])

"""The commented rigs of `firmware_config/`, filled in with the devices that are plugged in."""

import difflib
from pathlib import Path

import tomlkit

from edge_avloc.errors import InputError

_PACKAGE = Path(__file__).resolve().parent.parent
# Inside the package in a wheel, and beside it in a checkout.
FOLDER = (_PACKAGE if (_PACKAGE / "firmware_config").is_dir() else _PACKAGE.parent) / "firmware_config"


def list_presets() -> dict[str, str]:
    """Each preset's name and what it is for."""
    paths = sorted(FOLDER.glob("*.toml"))
    return {path.stem: path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ") for path in paths}


def microphone_count(name: str) -> int:
    return len(tomlkit.parse(fill_preset(name, [], [])).unwrap()["microphones"]["positions_m"])


def fill_preset(name: str, cameras: list[str], microphones: list[str]) -> str:
    """The preset's text. It takes a device that it leaves open only if there is one candidate, and else lists them."""
    presets = list_presets()
    if name not in presets:
        nearest = difflib.get_close_matches(name.lower(), presets, n=1, cutoff=0)[0]
        raise InputError(f"There is no preset {name!r}. Try `{nearest}`, or run `edge-avloc init` for the list.")
    text = (FOLDER / f"{name}.toml").read_text(encoding="utf-8").replace("$PRESETS", str(FOLDER))
    for placeholder, found in (('device = "/dev/video0"', cameras), ('# device = "USB Audio"', microphones)):
        lines = [f"device = {tomlkit.string(device).as_string()}" for device in found]
        if len(lines) > 1:
            lines = [*(f"# {line}" for line in lines), placeholder]
        text = text.replace(f"\n{placeholder}\n", "\n".join(["", *(lines or [placeholder]), ""]))
    return text

"""YAML, JSON, XML, INI, oST and npz files as plain entries.

Nothing here builds objects that a file names. OpenCV's own parser is not used: it refuses the files of ROS and
Kalibr, and it recurses without limit.
"""

import configparser
import io
import re
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from edge_avloc.errors import InputError, read_bytes, read_text

Entries = dict[str, Any]  # keys as `plain` spells them; values are words, lists, arrays or more entries

WHAT = "calibration file"
MAX_DEPTH = 16
MAX_ARRAY_BYTES = 4096  # larger arrays are maps or corners, which are not needed


def plain(key: str) -> str:
    """One spelling for `camera_matrix_1`, `cameraMatrix1` and `Camera.Matrix1`."""
    return re.sub(r"[\W_]", "", key).lower()


def given_entries(values: Mapping[str, Any]) -> Entries:
    return _entries((key, np.asarray(value).tolist()) for key, value in values.items())


def read_entries(path: Path) -> list[Entries]:
    """One set of entries, unless the file is several cameras' files joined, as ROS's ost.txt is."""
    data = read_bytes(path, WHAT)
    try:
        if data.startswith(b"PK"):
            return [_npz(data)]
        if data.startswith((b"\x80", b"\x93NUMPY")):
            raise ValueError("it is a pickle or a single array, where `numpy.savez` is needed")
        lines = read_text(path, WHAT).replace("\N{NO-BREAK SPACE}", " ").splitlines()  # as pasted from a web page
        text = "\n".join(lines)
        if text.lstrip().startswith("<"):
            return [_xml(text)]
        if re.search(r"(?im)^[ \t]*\[image\]", text):
            return _ost(lines)
        return [_ini(lines) if re.search(r"(?im)^[ \t]*\[(stereo|left_cam_\w+)\]", text) else _yaml(text)]
    except yaml.MarkedYAMLError as error:
        index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
        cause = f"{error.problem} at line {index + 1}, {lines[index][:40]!r}"
    except (ValueError, yaml.YAMLError, ElementTree.ParseError, configparser.Error) as error:
        cause = " ".join(str(error).split())[:200]
    raise InputError(f"{path} cannot be read as a calibration: {cause}. Correct it, or save it again.")


def _entries(pairs: Iterable[tuple[str, Any]]) -> Entries:
    return {plain(key): value for key, value in pairs}


class _WordLoader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
    """Ignores tags, so every value is text, a list or a mapping. An alias is shared and never expanded."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Entries:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise ValueError("a key is given twice")
        return _entries(mapping.items())


def _yaml(text: str) -> Entries:
    text = re.sub(r"(?m)^[ \t]*%YAML.*", "", text)  # OpenCV's `%YAML:1.0` is not YAML
    depth = 0
    for event in yaml.parse(text, _WordLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise ValueError("it is nested too deeply")
    documents = yaml.load_all(text, _WordLoader)  # OpenCV starts a new one each time it appends
    return {key: value for document in documents if isinstance(document, dict) for key, value in document.items()}


def _xml(text: str) -> Entries:
    if "<!DOCTYPE" in text:
        raise ValueError("it has a DOCTYPE, which OpenCV never writes")

    def words(element: ElementTree.Element) -> str | list[str]:
        found = (element.text or "").split()
        return found[0] if len(found) == 1 else found

    root = ElementTree.fromstring(text.strip())
    return _entries((node.tag, {part.tag: words(part) for part in node} or words(node)) for node in root)


def _ini(lines: list[str]) -> Entries:
    # No default section: it would be copied into every other.
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"), default_section="")
    if len(lines) > 1000 or max(map(len, lines)) > 300:  # configparser takes quadratic time over bad lines
        raise ValueError("a ZED's file has under 1000 lines of under 300 characters")
    parser.read_file((line.strip() for line in lines), "the file")
    # The ZED's tools write decimal commas under some locales.
    return _entries(
        (name, _entries((key, value.replace(",", ".")) for key, value in parser.items(name)))
        for name in parser.sections()
    )


def _ost(lines: list[str]) -> list[Entries]:
    """Each camera starts at `[image]`, and has its name as a heading. A key has a line, above its numbers."""
    cameras: list[Entries] = []
    numbers: list[str] = []
    for line in (line.partition("#")[0].strip() for line in lines):
        if line.lower() == "[image]":
            cameras.append({})
        elif not (line and cameras):
            continue
        elif line.startswith("["):
            cameras[-1]["cameraname"] = line
        elif line[0].isalpha():
            key, _, word = line.partition(":")
            numbers = []
            cameras[-1][plain(key)] = word.strip() or numbers
        else:
            numbers += line.split()
    if not 1 <= len(cameras) <= 2:
        raise ValueError(f"it has {len(cameras)} [image] headings, where each of one or two cameras has one")
    return cameras


def _npz(data: bytes) -> Entries:
    arrays = {}
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for member in archive.infolist():
                if member.file_size <= MAX_ARRAY_BYTES and member.compress_type <= zipfile.ZIP_DEFLATED:
                    with archive.open(member) as file:
                        content = file.read(MAX_ARRAY_BYTES)
                    if b"'|O'" not in content[:128]:  # pickled extras are skipped
                        array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
                        arrays[member.filename.removesuffix(".npy")] = array
    except Exception as error:  # zipfile, zlib and numpy's header parser raise a dozen kinds between them
        raise ValueError(f"it is not a whole npz file ({error})") from None
    return _entries(
        (key, array.tolist()) for key, array in arrays.items() if array.nbytes and array.dtype.kind in "fiuU"
    )

"""Reads an ONNX model's weights, and frees the picture size that it was saved with.

The `onnx` package can do this too, but it takes 11 MB and most of a second to import. An ONNX file is a protocol
buffer, in which a message is a run of numbered fields, so both are easily done in the bytes.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

# Field numbers, from onnx.proto.
GRAPH = 7  # of a model
INITIALIZER, INPUT, VALUE_INFO = 5, 11, 13  # of a graph
TENSOR_DIMS, TENSOR_NAME, RAW_DATA = 1, 8, 9  # of a tensor
DIM = 1  # of a shape
DIM_VALUE, DIM_PARAM = 1, 2  # of a dimension
NUMBER, BYTES = 0, 2  # the kinds of field that these have


def weights(model: bytes) -> dict[str, np.ndarray]:
    """The tensors of a model that keeps them all as raw float32, by name."""
    graph, tensors = dict(_fields(model))[GRAPH], {}
    for tensor in (value for number, value in _fields(graph) if number == INITIALIZER):
        fields = dict(_fields(tensor))
        shape = [size for number, size in _fields(tensor) if number == TENSOR_DIMS]
        tensors[fields[TENSOR_NAME].decode()] = np.frombuffer(fields[RAW_DATA], "<f4").reshape(shape)
    return tensors


def with_any_size(model: bytes, saved_px: int) -> bytes:
    """A model that was saved for square pictures of `saved_px`, taking any height and width that its layers can."""
    fixed = _field(DIM, _field(DIM_VALUE, saved_px)) * 2
    free = _field(DIM, _field(DIM_PARAM, b"h")) + _field(DIM, _field(DIM_PARAM, b"w"))
    assert len(free) == len(fixed), "or the lengths of the messages around them would change"

    def freed(graph: bytes) -> bytes:
        return b"".join(
            _field(number, value.replace(fixed, free) if number == INPUT else value)
            for number, value in _fields(graph)
            if number != VALUE_INFO  # the shapes between the layers, which follow from the input's
        )

    return b"".join(_field(number, freed(value) if number == GRAPH else value) for number, value in _fields(model))


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Each field's number, and its integer or bytes."""
    at = 0
    while at < len(message):
        tag, at = _read_varint(message, at)
        value, at = _read_varint(message, at)
        number, kind = divmod(tag, 8)
        if kind == BYTES:
            yield number, message[at : at + value]
            at += value
        else:
            yield number, value


def _field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(8 * number + NUMBER) + _varint(value)
    return _varint(8 * number + BYTES) + _varint(len(value)) + value


def _varint(value: int) -> bytes:
    """Seven bits a byte, lowest first. The eighth bit says that more follow."""
    higher, low = divmod(value, 128)
    return bytes([low + 128]) + _varint(higher) if higher else bytes([low])


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    """The value, and where the next thing begins."""
    if data[at] < 128:
        return data[at], at + 1
    higher, end = _read_varint(data, at + 1)
    return 128 * higher + data[at] - 128, end

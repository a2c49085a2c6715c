"""Opens an ONNX model to run on the caller's thread alone. Only this module imports onnxruntime."""

import os
from pathlib import Path

# Official builds otherwise store a device id and upload events, from the moment that they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime


def open_session(model: Path | bytes) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()  # in case the program that embeds us loaded it first
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # planning anew for each size of picture makes slow windows
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

"""Running our ONNX files on the CPU with ONNX Runtime. Nothing here needs torch."""

import json
from base64 import b64decode
from dataclasses import asdict
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from faceyolo.errors import InputError
from faceyolo.faces import Faces
from faceyolo.inference.backend import ModelInfo
from faceyolo.inference.device import core_count

METADATA_KEY = "faceyolo"
REFINER_KEY = "faceyolo.refiner"  # a second ONNX model, in base 64, so that one file holds the whole detector
FORMAT = 1
MAX_THREADS = 8  # for one picture, whose layers are too small to share out further


def metadata_text(info: ModelInfo) -> str:
    return json.dumps({"format": FORMAT, **asdict(info)})


def rows_input(canvas: np.ndarray, batch: int) -> np.ndarray:
    """The input of yolov5-face's layout, with one picture filling the batch."""
    return cv2.dnn.blobFromImages([canvas] * batch, 1 / 255, swapRB=True)


def open_session(model: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # errors arrive as exceptions
    options.enable_mem_pattern = False  # it would keep a plan for every picture size
    # Threads that spin on after a run would take the cores from resizing and from the caller's own work.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class OnnxBackend:
    """Runs either layout of `graphs.py`. `source` names the model in messages."""

    name = "onnx"

    def __init__(self, model: bytes, source: Path | str) -> None:
        self._model, self._threads, self._open = model, min(core_count(), MAX_THREADS), cache(open_session)
        try:
            self.session = self._open(model, self._threads)
            self._refiner = b64decode(self.session.get_modelmeta().custom_metadata_map.get(REFINER_KEY, ""))
            if self._refiner:
                self._open(self._refiner, self._threads)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"{source} is damaged or is not an ONNX model: {str(error)[:200]}") from None
        self.info = _read_info(self.session, source)
        if self.info.patch_side and not self._refiner:
            raise InputError(f"{source} has lost the landmark refiner from its metadata; export it again")
        self._input = self.session.get_inputs()[0]

    def candidates(self, canvas: np.ndarray, conf: float, one_core: bool) -> Faces:
        session = self._open(self._model, 1 if one_core else self._threads)
        if self._input.name == "input":
            batch = self._input.shape[0]
            images = rows_input(canvas, batch if isinstance(batch, int) else 1)
            return self._from_rows(session.run(None, {"input": images})[0][0], conf)
        feeds = {"pixels": canvas[None], "conf": np.array(conf, np.float32)}
        labels, scores, boxes, *points = session.run(None, feeds)
        landmarks = points[0] if points else np.zeros((len(scores), 0, 2), np.float32)
        return Faces(boxes, scores, landmarks, labels, tuple(self.info.names))

    def refine(self, patches: np.ndarray, one_core: bool) -> np.ndarray:
        return self._open(self._refiner, 1 if one_core else self._threads).run(None, {"patches": patches})[0]

    def _from_rows(self, rows: np.ndarray, conf: float) -> Faces:
        count = self.info.landmarks
        class_scores = rows[:, 4:5] * rows[:, 5 + 2 * count :]
        scores = class_scores.max(axis=1)
        chosen = np.flatnonzero(scores > conf)
        centers, sizes = rows[chosen, :2], rows[chosen, 2:4]
        return Faces(
            np.hstack([centers - sizes / 2, centers + sizes / 2]),
            scores[chosen],
            rows[chosen, 5 : 5 + 2 * count].reshape(len(chosen), count, 2),
            class_scores[chosen].argmax(axis=1),
            tuple(self.info.names),
        )


def _read_info(session: onnxruntime.InferenceSession, source: Path | str) -> ModelInfo:
    if (text := session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)) is None:
        raise InputError(f"{source} was not written by faceyolo; use its checkpoint, or export that with export.py")
    try:
        values = json.loads(text)
        if values.pop("format") == FORMAT:
            return ModelInfo(**values)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise InputError(f"{source} has damaged metadata; export it again") from None
    raise InputError(f"{source} is from another version of faceyolo; export it again")

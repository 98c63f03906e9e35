"""OpenCV's settings, and those of its objects that are known to be nothing but their parameters."""

from __future__ import annotations

import sys
from importlib import import_module

from jupyter_spawnsafe.runtime.library_state.call_settings import value_setting
from jupyter_spawnsafe.runtime.process import tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# For each class, the function that makes one. Each `getX` of these has its `setX`, and they hold nothing else.
_FACTORIES = {
    "CLAHE": "createCLAHE",
    **{name: f"{name}_create" for name in ("ORB", "FastFeatureDetector", "GFTTDetector", "StereoBM", "StereoSGBM")},
}
_FIELDS = {
    "KeyPoint": ("pt", "size", "angle", "response", "octave", "class_id"),
    "DMatch": ("queryIdx", "trainIdx", "imgIdx", "distance"),
}


def _parameters(algorithm: Any) -> dict[str, Any]:
    names = [name.removeprefix("set") for name in dir(algorithm) if name.startswith("set")]
    return {name: getattr(algorithm, f"get{name}")() for name in names if hasattr(algorithm, f"get{name}")}


def _reduce_algorithm(pickler: Any, algorithm: Any) -> Any:
    return _make_algorithm, (_FACTORIES[type(algorithm).__name__], (), _parameters(algorithm))


def _make_algorithm(factory: str, arguments: tuple[object, ...], parameters: dict[str, Any]) -> Any:
    cv2 = import_module("cv2")
    algorithm = getattr(cv2, factory)(*arguments)
    for name, value in parameters.items():
        getattr(algorithm, f"set{name}")(value)
    return algorithm


def _reduce_sift(pickler: Any, sift: Any) -> Any:
    """It does not tell whether it upscales precisely, so both ways are tried on a picture."""
    cv2, numpy = sys.modules["cv2"], sys.modules["numpy"]
    noise = numpy.random.default_rng(0).integers(0, 256, (24, 24), "uint8")
    picture = cv2.resize(noise, (96, 96), interpolation=cv2.INTER_CUBIC)
    wanted = [point.pt for point in sift.detect(picture)]
    parameters = _parameters(sift)
    for precision in ((), (False,), (True,)):  # An old release has no such argument.
        arguments = (0, 3, 0.04, 10, 1.6, sift.descriptorType(), *precision)
        twin = _make_algorithm("SIFT_create", arguments, parameters)
        if wanted and [point.pt for point in twin.detect(picture)] == wanted:
            return _make_algorithm, ("SIFT_create", arguments, parameters)
    raise TypeError("the parameters of this SIFT object cannot be read")


def _reduce_record(pickler: Any, record: Any) -> Any:
    fields = _FIELDS[type(record).__name__]
    return _make_record, (type(record), {name: getattr(record, name) for name in fields})


def _make_record(cls: Any, fields: dict[str, Any]) -> Any:
    record = cls()
    for name, value in fields.items():
        setattr(record, name, value)
    return record


tables.reducers |= {f"cv2.{name}": _reduce_algorithm for name in _FACTORIES}
tables.reducers |= {f"cv2.{name}": _reduce_record for name in _FIELDS}
tables.reducers["cv2.SIFT"] = _reduce_sift
tables.repairs["cv2.Video"] = "keep the path, and open the video in the worker"
tables.settings += [
    value_setting("cv2", "getNumThreads", "setNumThreads"),
    value_setting("cv2", "useOptimized", "setUseOptimized"),
]
tables.preloaded.add("cv2")

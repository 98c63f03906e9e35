"""Keras and TensorFlow."""

from jupyter_spawnsafe.libraries.schema import WHOLE, Library, WorkerApi

_PY_DATASET = WorkerApi(
    "PyDataset workers",
    "loader",
    "keras tensorflow",
    "PyDataset Sequence",
    parameters="workers use_multiprocessing",
    sends=WHOLE,
    worker_count="workers",
    starts_by_default=True,
    only_if="use_multiprocessing",
    batch="keras.batch",
)

# Keras 2 only. Keras 3 has no such parameters of `fit`.
_FIT = WorkerApi(
    "the workers of Keras' `use_multiprocessing`",
    "delegate",
    parameters="x",
    sends="x generator validation_data",
    any_method=lambda method, keywords: "use_multiprocessing" in keywords,
    only_if="use_multiprocessing",
    worker_count="workers",
    starts_by_default=True,
)
_ENQUEUER = _FIT._replace(
    packages="keras tensorflow",
    names="OrderedEnqueuer GeneratorEnqueuer",
    parameters="sequence use_multiprocessing",
    sends="sequence generator",
    any_method=None,
)

LIBRARY = Library(
    harmless_variables="TF_CPP_MIN_LOG_LEVEL",
    distributions={"keras": "keras", "tensorflow": "tensorflow"},
    pure="tensorflow.function",
    no_stock_workers="keras.** tensorflow.**",
    worker_apis=(_PY_DATASET, _FIT, _ENQUEUER),
    contained="keras.** tensorflow.** tensorflow_datasets.** tensorflow_hub.** tensorboard.**",
    only_reads="keras.** tensorflow.**",
    faithful="keras.PyDataset keras.Sequence keras.batch tensorflow.PyDataset tensorflow.Sequence",
    keeps_attributes="keras.PyDataset keras.Sequence tensorflow.PyDataset tensorflow.Sequence",
    freezes_globals="tensorflow.function",
)

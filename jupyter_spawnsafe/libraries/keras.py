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

LIBRARY = Library(
    distributions={"keras": "keras", "tensorflow": "tensorflow"},
    pure="tensorflow.function",
    no_stock_workers="keras.** tensorflow.**",
    worker_apis=(_PY_DATASET,),
)

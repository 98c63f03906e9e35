"""Libraries whose workers are threads, or get their tasks through cloudpickle."""

from jupyter_spawnsafe.libraries.schema import Library

_PACKAGES = ("dask", "distributed", "ray", "gymnasium", "gym", "gensim", "xgboost", "lightgbm")

LIBRARY = Library(
    distributions={package: package for package in _PACKAGES},
    no_stock_workers=" ".join(f"{package}.**" for package in _PACKAGES),
)

"""Polars and PyArrow."""

from jupyter_spawnsafe.libraries.schema import Library

LIBRARY = Library(
    distributions={"polars": "polars", "pyarrow": "pyarrow"},
    returns_data="polars.**",
    stores_objects="polars.**",
    live_classes={
        "bulk": "polars.DataFrame polars.Series pyarrow.Array pyarrow.Buffer pyarrow.ChunkedArray "
        "pyarrow.RecordBatch pyarrow.Table"
    },
)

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
    stateless="polars.** pyarrow.**",
    state_setters="polars.Config** polars.StringCache polars.enable_string_cache",
    faithful_members="polars.** pyarrow.**",
    faithful="polars.DataFrame polars.Series polars.read_csv polars.read_parquet polars.read_json "
    "polars.from_pandas polars.from_numpy polars.from_dict polars.concat pyarrow.array "
    "pyarrow.table pyarrow.Table.* pyarrow.parquet.read_table pyarrow.csv.read_csv",
    uses_state_of={
        "polars": "numpy pyarrow",
        "pyarrow": "numpy",
    },
)

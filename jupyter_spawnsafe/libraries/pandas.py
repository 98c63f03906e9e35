"""pandas, and pandarallel, which adds methods to it."""

from jupyter_spawnsafe.libraries.schema import FILE_HANDLE, GENERATOR, Library, WorkerApi

_PANDARALLEL = WorkerApi(
    "pandarallel's workers",
    "map",
    parameters="func",
    sends="func",
    any_method=lambda method, keywords: method.startswith("parallel_") and method.endswith(("apply", "map")),
    by_value=True,
    function="func",
)

LIBRARY = Library(
    distributions={"pandas": "pandas", "pandarallel": "pandarallel"},
    star_exports={"pd": "pandas"},
    returns_data="pandas.**",
    stores_objects="pandas.**",
    worker_apis=(_PANDARALLEL,),
    refused={FILE_HANDLE: "pandas.HDFStore", GENERATOR: "pandas.iterrows"},
    unpicklers="pandas pd",
    state_setters="pandas.option_context",
    uses_state_of={"pandas": "numpy"},
)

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
    splits_views="pandas.DataFrame pandas.Series",
    worker_apis=(_PANDARALLEL,),
    refused={FILE_HANDLE: "pandas.HDFStore", GENERATOR: "pandas.iterrows"},
    unpicklers="pandas pd",
    state_setters="pandas.option_context pandas.api.extensions.register_* pandas.config_prefix",
    uses_state_of={"pandas": "numpy tqdm pyarrow"},
    contained="pandarallel.**",
    stateless="pandas.**",
    faithful_members="pandas.**",
    faithful="pandas.**",
    unfaithful="pandas.itertuples pandas.items pandas.style pandas.plot pandas.hist pandas.boxplot "
    "pandas.flags pandas.ExcelFile pandas.ExcelWriter pandas.HDFStore",
    unfaithful_keywords={
        "pandas": "chunksize iterator",
    },
    stored_attributes="pandas.columns pandas.index pandas.names pandas.attrs",
    hidden_objects="pandas.options**",
    repeatable="pandas.set_option",
    scoped_state="pandas.option_context",
)

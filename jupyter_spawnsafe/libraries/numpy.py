"""NumPy."""

from jupyter_spawnsafe.libraries.schema import OPEN_ARCHIVE, Library

LIBRARY = Library(
    distributions={"numpy": "numpy"},
    star_exports={"np": "numpy"},
    pure="numpy.array numpy.dtype numpy.float32",
    returns_data="numpy.**",
    never_fails="numpy.random.**",
    keeps_arguments="numpy.vectorize numpy.frompyfunc",
    stores_objects="numpy.**",
    refused_by_suffix={"numpy.load": (".npz", OPEN_ARCHIVE)},
    splits_views="numpy.**",
    maps_files="numpy.memmap numpy.open_memmap",
    maps_files_on_request="numpy.load",
    views_buffers="numpy.frombuffer numpy.ndarray numpy.as_array numpy.asarray",
    state_setters="numpy.errstate numpy.printoptions",
    live_classes={"array": "numpy.ndarray"},
)

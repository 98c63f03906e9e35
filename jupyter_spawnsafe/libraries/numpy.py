"""NumPy."""

import sys

from jupyter_spawnsafe.libraries.schema import OPEN_ARCHIVE, Library


def _scalar_types() -> list[type]:
    scalars = getattr(sys.modules.get("numpy"), "sctypeDict", {})
    return [kind for kind in scalars.values() if kind.__name__ not in ("object_", "void")]


LIBRARY = Library(
    distributions={"numpy": "numpy"},
    star_exports={"np": "numpy"},
    pure="numpy.array numpy.dtype numpy.float32",
    returns_data="numpy.**",
    never_fails="numpy.random.**",
    keeps_arguments="numpy.vectorize numpy.frompyfunc",
    stores_objects="numpy.**",
    refused_by_suffix={"numpy.load": (".npz", ".npy", OPEN_ARCHIVE)},
    splits_views="numpy.**",
    maps_files="numpy.memmap numpy.open_memmap",
    maps_files_on_request="numpy.load",
    views_buffers="numpy.frombuffer numpy.ndarray numpy.as_array numpy.asarray",
    state_setters="numpy.errstate numpy.printoptions numpy.seterrcall numpy.setbufsize",
    scalar_types=_scalar_types,
    live_classes={"array": "numpy.ndarray"},
    stateless="numpy.**",
    faithful_members="numpy.**",
    faithful="numpy.**",
    unfaithful="numpy.nditer numpy.ndenumerate numpy.ndindex numpy.nested_iters numpy.broadcast numpy.flat "
    "numpy.ctypes numpy.data numpy.frompyfunc numpy.vectorize numpy.errstate numpy.ctypeslib.** "
    "numpy.broadcast_to numpy.as_strided numpy.sliding_window_view",
    # A copy owns its memory, is writable and contiguous, and has this machine's byte order.
    unfaithful_texts={"numpy": r"[>!][a-zA-Z]\d*"},
    spoils_arguments="numpy.setflags numpy.harden_mask numpy.ma.harden_mask",
    unfaithful_keywords={"numpy": "hard_mask"},
    harmless_variables="*_NUM_THREADS OMP_WAIT_POLICY KMP_DUPLICATE_LIB_OK",
    lost_in_copies={
        "numpy": "flags strides base ctypes shares_memory may_share_memory as_strided __array_interface__ "
        "byteorder isnative byteswap newbyteorder"
    },
    stored_attributes="numpy.shape numpy.dtype numpy.real numpy.imag numpy.mask numpy.fill_value",
    array_like="numpy.load",
    hidden_objects="numpy.random.*",
    seeds="numpy.seed numpy.set_state",
    repeatable="numpy.seterr numpy.set_printoptions",
    scoped_state="numpy.errstate numpy.printoptions",
    generators={
        "numpy": "numpy.random get_state set_state",
    },
    uses_state_of={
        "numpy": "",
    },
    plain_results="numpy.__call__",
    makes_new_array="numpy.array numpy.copy numpy.flatten numpy.*_like numpy.concatenate numpy.stack numpy.vstack "
    "numpy.hstack numpy.where numpy.sort numpy.sum numpy.mean numpy.std numpy.min numpy.max "
    "numpy.dot numpy.exp numpy.log numpy.sqrt numpy.random.**",
)

"""SciPy, scikit-learn, SymPy, NetworkX and Numba."""

from jupyter_spawnsafe.libraries.schema import Library

LIBRARY = Library(
    distributions={
        "scipy": "scipy",
        "sklearn": "scikit-learn",
        "sympy": "sympy",
        "networkx": "networkx",
        "numba": "numba",
    },
    pure="numba.jit numba.njit",
    solvers="scipy.** sklearn.model_selection.** sympy.** networkx.**",
    no_stock_workers="sklearn.**",
    stores_objects="sklearn.**",
    uses_state_of={"scipy": "numpy", "sklearn": "numpy"},
    draws_unseen="scipy sklearn networkx",
)

"""SciPy, scikit-learn, SymPy, NetworkX and Numba."""

from jupyter_spawnsafe.libraries.schema import Library, Refused, WorkerApi

# These use `MapWrapper`, which makes a Pool for a number and calls anything else as `map`. Elsewhere in SciPy,
# `workers` counts threads.
_OPTIMIZERS = WorkerApi(
    "SciPy's workers",
    "delegate",
    "scipy",
    "differential_evolution brute shgo least_squares quad_vec cubature approx_derivative",
    parameters="func",
    sends="func fun f args",
    worker_count="workers",
    one_is_serial=True,
)
_MINIMIZE = _OPTIMIZERS._replace(names="minimize", worker_count="options.workers")
_MGC = _OPTIMIZERS._replace(names="multiscale_graphcorr", parameters="", sends="compute_distance")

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
    no_stock_workers="sklearn.** scipy.fft.** scipy.fftpack.** scipy.spatial.** scipy.stats.qmc.**",
    splits_views="scipy.sparse.**",
    stores_objects="sklearn.**",
    uses_state_of={
        "scipy": "numpy",
        "sklearn": "numpy scipy joblib pandas",
        "networkx": "numpy scipy random",
        "sympy": "mpmath",
        "mpmath": "",
        "numba": "numpy",
    },
    draws_unseen="scipy sklearn networkx",
    worker_apis=(_OPTIMIZERS, _MINIMIZE, _MGC),
    refused={Refused("a function that `lambdify` made", reducers_send=True): "sympy.lambdify"},
    contained="mpmath.** numba.** statsmodels.**",
    stateless="scipy.** sklearn.** sympy.** networkx.**",
    state_setters="sklearn.config_context scipy.errstate sympy.init_printing sympy.var sympy.evaluate "
    "sympy.assuming sympy.pretty_use_unicode",
    only_reads="sklearn.**",
    faithful_members="sklearn.** scipy.sparse.** scipy.io.** scipy.ndimage.** scipy.linalg.** scipy.fft.**",
    faithful="scipy.sparse.** scipy.interpolate.** scipy.spatial.** scipy.signal.** scipy.ndimage.** "
    "scipy.linalg.** scipy.special.** scipy.fft.** scipy.io.** sklearn.** networkx.**Graph "
    "networkx.**_graph networkx.**read_* networkx.**from_* sympy.Symbol sympy.symbols "
    "sympy.Integer sympy.Rational sympy.Matrix",
    unfaithful="scipy.splu scipy.spilu scipy.factorized scipy.netcdf_file sklearn.split networkx.subgraph "
    "networkx.nodes networkx.edges networkx.neighbors sklearn.check_random_state "
    # Orthogonal polynomials hold a lambda.
    "scipy.legendre scipy.special.cheby* scipy.jacobi scipy.laguerre scipy.genlaguerre scipy.hermite "
    "scipy.hermitenorm scipy.gegenbauer scipy.special.sh_*",
    plain_results="networkx.number_of_nodes networkx.number_of_edges networkx.order networkx.size scipy.query "
    "scipy.query_ball_point",
    assigns_globals="sympy.var sympy.init_session",
    keeps_attributes="sklearn.**",
    repeatable="sklearn.set_config",
    freezes_globals="numba.jit numba.njit numba.vectorize numba.guvectorize",
)

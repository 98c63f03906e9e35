"""SymPy's `lambdify`."""

from jupyter_spawnsafe.runtime.library_state.call_settings import carried_calls

# It fills tables of other packages' functions, which it would fill again in a worker. Its result has its own copy.
carried_calls.add("sympy.lambdify")

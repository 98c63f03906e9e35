"""emcee, DEAP and PyMC, which evaluate a notebook's functions in workers."""

from jupyter_spawnsafe.libraries.schema import Library, WorkerApi

_EMCEE = WorkerApi(
    "the pool that emcee is given",
    "delegate",
    "emcee",
    "EnsembleSampler",
    parameters="nwalkers ndim log_prob_fn pool moves args kwargs",
    sends="log_prob_fn args kwargs",
    worker_count="pool",
    unless="vectorize",
)
_DEAP = WorkerApi(
    "the pool that DEAP is given",
    "delegate",
    "deap",
    "eaSimple eaMuPlusLambda eaMuCommaLambda",
    parameters="population toolbox",
    sends="toolbox.evaluate",
    worker_count="toolbox.map",
)
_DEAP_UPDATE = _DEAP._replace(names="eaGenerateUpdate", parameters="toolbox")
_PYMC = WorkerApi(
    "PyMC's chains",
    "delegate",
    "pymc",
    "pymc.sample pymc.sample_smc",
    worker_count="cores",
    starts_by_default=True,
    one_is_serial=True,
    context="mp_ctx",
    by_value=True,
)

LIBRARY = Library(
    distributions={
        "emcee": "emcee",
        "deap": "deap",
        "pymc": "pymc",
    },
    worker_apis=(_EMCEE, _DEAP, _DEAP_UPDATE, _PYMC),
    stores_partials="deap.register",
    state_setters="deap.create",
    contained="emcee.** deap.** arviz.**",
)

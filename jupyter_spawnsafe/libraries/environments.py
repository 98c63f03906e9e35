"""Gymnasium, Gym and Stable-Baselines3. Their vector environments send their makers by cloudpickle."""

from jupyter_spawnsafe.libraries.schema import Library, WorkerApi

_ASYNC = WorkerApi(
    "AsyncVectorEnv's workers",
    "delegate",
    "gymnasium gym",
    "AsyncVectorEnv",
    parameters="env_fns",
    sends="env_fns worker",
    context="context",
    by_value=True,
)
_GYM_MAKE = _ASYNC._replace(
    names="vector.make",
    parameters="id num_envs asynchronous",
    sends="wrappers",
    worker_count="asynchronous",
    starts_by_default=True,
)
_MAKE_VEC = _ASYNC._replace(
    names="make_vec",
    parameters="id num_envs vectorization_mode",
    sends="wrappers",
    only_with=("vectorization_mode", "async"),
)
# It takes forkserver or spawn, whatever the default is.
_SUBPROCESS = _ASYNC._replace(
    title="SubprocVecEnv's workers",
    packages="stable_baselines3",
    names="SubprocVecEnv",
    parameters="env_fns start_method",
    context="start_method",
    always_spawns=True,
    needs_only_guard=True,
)
_MAKE_VEC_ENV = _SUBPROCESS._replace(
    names="make_vec_env make_atari_env", parameters="env_id", sends="env_id", only_with=("vec_env_cls", "SubprocVecEnv")
)

LIBRARY = Library(
    distributions={
        "gymnasium": "gymnasium",
        "gym": "gym",
        "stable_baselines3": "stable-baselines3",
    },
    worker_apis=(_ASYNC, _GYM_MAKE, _MAKE_VEC, _SUBPROCESS, _MAKE_VEC_ENV),
    state_setters="gymnasium.namespace gym.namespace",
    stateless="gymnasium.** gym.** stable_baselines3.**",
    no_stock_workers="gymnasium.** gym.**",
    repeatable="gymnasium.register gym.register",
    uses_state_of={
        "gymnasium": "numpy",
        "gym": "numpy",
    },
)

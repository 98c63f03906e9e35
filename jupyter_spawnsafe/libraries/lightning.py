"""PyTorch Lightning and Fabric."""

from jupyter_spawnsafe.libraries.schema import WHOLE, Library, RankStrategy, WorkerApi


def _strategy(name: str) -> RankStrategy:
    spawns = "spawn" in name
    if "notebook" in name or "fork" in name:
        return RankStrategy(spawns, f"Lightning's `{name}` needs fork")
    if spawns or name.startswith(("ddp", "fsdp", "deepspeed")):
        return RankStrategy(spawns, f"Lightning refuses `{name}` in a notebook", kernel_only=True)
    return RankStrategy(spawns=False)


_RANKS = WorkerApi(
    "Lightning's ranks",
    "ranks",
    "lightning pytorch_lightning",
    "Trainer Fabric",
    sends=WHOLE,
    context="strategy",
    strategy=_strategy,
    always_spawns=True,
    starts_on="fit validate test predict launch",
)

LIBRARY = Library(
    distributions={"lightning": "lightning", "pytorch_lightning": "pytorch-lightning"},
    worker_apis=(_RANKS,),
    spawn_errors=("compatible with an interactive env",),
)

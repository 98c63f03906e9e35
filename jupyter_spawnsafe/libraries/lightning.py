"""PyTorch Lightning and Fabric."""

from jupyter_spawnsafe.libraries.schema import WHOLE, Library, RankStart, WorkerApi


def _strategy(name: str) -> RankStart:
    if "notebook" in name or "fork" in name.replace("forkserver", ""):
        return "fork"
    if "spawn" in name or name == "forkserver":
        return "spawn"
    if name.lower().startswith(("single", "xla")) or name == "dp":
        return "none"
    if name in ("auto", "DDPStrategy", "popen"):  # The reducers make that object act as the default does.
        return "by count"
    return "rerun"


_RANKS = WorkerApi(
    "Lightning's ranks",
    "ranks",
    "lightning pytorch_lightning",
    "Trainer Fabric",
    sends=WHOLE,
    context="strategy",
    strategy=_strategy,
    device_counts="devices gpus num_processes",
    always_spawns=True,
    starts_on="fit validate test predict launch",
)

LIBRARY = Library(
    distributions={"lightning": "lightning", "pytorch_lightning": "pytorch-lightning"},
    worker_apis=(_RANKS,),
    spawn_errors=("compatible with an interactive env",),
)

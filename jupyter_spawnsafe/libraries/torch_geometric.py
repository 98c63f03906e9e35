"""PyTorch Geometric."""

from dataclasses import replace

from jupyter_spawnsafe.libraries.schema import WHOLE, Library
from jupyter_spawnsafe.libraries.torch import LOADER

_PLAIN = replace(LOADER, packages="torch_geometric", names="DataLoader DataListLoader", parameters="dataset")
_SAMPLING = replace(
    _PLAIN,
    names="NeighborLoader LinkNeighborLoader NodeLoader LinkLoader HGTLoader ClusterLoader",
    parameters="data",
    sends=WHOLE,
)

LIBRARY = Library(distributions={"torch_geometric": "torch-geometric"}, worker_apis=(_PLAIN, _SAMPLING))

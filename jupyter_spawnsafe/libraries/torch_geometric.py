"""PyTorch Geometric."""

from jupyter_spawnsafe.libraries.schema import WHOLE, Library
from jupyter_spawnsafe.libraries.torch import LOADER

_PLAIN = LOADER._replace(packages="torch_geometric", names="DataLoader DataListLoader", parameters="dataset")
_SAMPLING = _PLAIN._replace(
    names="NeighborLoader LinkNeighborLoader NodeLoader LinkLoader HGTLoader ClusterLoader",
    parameters="data",
    sends=WHOLE,
)

LIBRARY = Library(
    distributions={"torch_geometric": "torch-geometric"},
    worker_apis=(_PLAIN, _SAMPLING),
    stateless="torch_geometric.**",
    only_reads="torch_geometric.**",
    faithful="torch_geometric.data.** torch_geometric.datasets.** torch_geometric.transforms.** "
    "torch_geometric.utils.**",
    keeps_attributes="torch_geometric.**",
    uses_state_of={
        "torch_geometric": "torch scipy",
    },
)

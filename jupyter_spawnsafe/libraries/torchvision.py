"""torchvision and timm."""

from jupyter_spawnsafe.libraries.schema import Library
from jupyter_spawnsafe.libraries.torch import LOADER

_CREATE_LOADER = LOADER._replace(
    packages="timm", names="create_loader", parameters="dataset", sends="dataset collate_fn", starts_by_default=True
)

LIBRARY = Library(
    distributions={"torchvision": "torchvision", "timm": "timm"},
    pure="torchvision.transforms.**",
    impure_when_called="torchvision.**",
    models="torchvision.models.** timm.**",
    uses_state_of={"torchvision": "PIL torch numpy", "timm": "PIL torch"},
    draws_unseen="torchvision timm",
    worker_apis=(_CREATE_LOADER,),
    stateless="torchvision.** timm.**",
    only_reads="torchvision.** timm.**",
    faithful_members="torchvision.** timm.**",
    faithful="torchvision.transforms.** torchvision.datasets.** torchvision.models.** torchvision.ops.** "
    "torchvision.tv_tensors.** torchvision.io.read_image torchvision.io.decode_image timm.data.** "
    "timm.create_model",
    unfaithful="torchvision.LSUN torchvision.LSUNClass torchvision.create_feature_extractor",
    keeps_attributes="torchvision.** timm.**",
    repeatable="torchvision.set_image_backend",
    records_gradients="torchvision.models.** timm.create_model",
    calls_no_methods="torchvision.**",
)

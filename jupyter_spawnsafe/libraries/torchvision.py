"""torchvision and timm."""

from jupyter_spawnsafe.libraries.schema import Library

LIBRARY = Library(
    distributions={"torchvision": "torchvision", "timm": "timm"},
    pure="torchvision.transforms.**",
    impure_when_called="torchvision.**",
    models="torchvision.models.** timm.**",
    uses_state_of={"torchvision": "PIL torch numpy", "timm": "PIL torch"},
    draws_unseen="torchvision timm",
)

"""TorchMetrics is slow to import."""

from jupyter_spawnsafe.runtime.process import tables

tables.preloaded.add("torchmetrics")

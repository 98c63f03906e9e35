"""Libraries that show and log results."""

from jupyter_spawnsafe.libraries.schema import Library

LIBRARY = Library(
    distributions={
        name: name for name in ("matplotlib", "seaborn", "plotly", "wandb", "torchinfo", "torchsummary", "rich")
    },
    star_exports={"plt": "matplotlib.pyplot"},
    returns_data="matplotlib.** seaborn.** plotly.** wandb.** torchinfo.** torchsummary.**",
    no_stock_workers="wandb.**",
    wraps_iterable="rich.track",
    uses_state_of={"seaborn": "matplotlib"},
)

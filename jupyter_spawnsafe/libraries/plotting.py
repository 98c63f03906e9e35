"""Libraries that show and log results."""

from jupyter_spawnsafe.libraries.schema import Library
from jupyter_spawnsafe.syntax.patterns import regex

SHOWS_NO_DATA = regex(r"(array)?\W*(<(Axes|Figure|matplotlib|IPython\.)|Text\()|<.* at 0x\w+>$|\w+\((children|value)=")
"""The saved text of a part of a figure, of a picture or a widget, and of an object that has only its address."""

LIBRARY = Library(
    distributions={
        name: name for name in ("matplotlib", "seaborn", "plotly", "wandb", "torchinfo", "torchsummary", "rich")
    },
    star_exports={"plt": "matplotlib.pyplot"},
    returns_data="matplotlib.** seaborn.** plotly.** wandb.** torchinfo.** torchsummary.**",
    no_stock_workers="wandb.**",
    wraps_iterable="rich.track",
    uses_state_of={"seaborn": "matplotlib pandas", "matplotlib": "numpy PIL seaborn pylab"},
    contained="matplotlib.** mpl_toolkits.** pylab.** seaborn.** plotly.** wandb.** rich.** mlflow.** "
    "bokeh.** altair.**",
    stateless="torchinfo.** torchsummary.** tabulate.** termcolor.** wordcloud.** graphviz.**",
    only_reads="tabulate.** rich.**",
    repeatable="matplotlib.use matplotlib.style.use matplotlib.rc matplotlib.rcParams.update seaborn.set "
    "seaborn.set_theme seaborn.set_style seaborn.set_context seaborn.set_palette",
    state_setters="matplotlib.rc",
    uses_state_through={
        "matplotlib": "plot hist boxplot plotting draw figure savefig",
    },
)

"""IPython, its widgets, Colab, and this package."""

from jupyter_spawnsafe.libraries.schema import Library

LIBRARY = Library(
    distributions={"IPython": "ipython", "ipywidgets": "ipywidgets", "matplotlib_inline": "matplotlib-inline"},
    returns_data="IPython.**",
    harmless_state="IPython.** jupyter_spawnsafe.**",
    notebook_only="google.colab IPython ipywidgets",
    stateless="IPython.** ipywidgets.** google.colab.** jupyter_spawnsafe.** matplotlib_inline.**",
)

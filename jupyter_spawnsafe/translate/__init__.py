"""Turn the cells of a document into plain Python.

`translator.translate` gives a `result.Translation`. For each cell, `ipython.skeleton` lifts IPython's syntax out, and
then these edit its text through a `context.Context`:

    ipython       the tables of magics, and their `{fields}`
    shell         shell lines
    protection    Python that deletes, moves or runs commands; and the choice of the folder that stands for /content
    colab         imports of Colab, Kaggle and IPython, and paths under /content
    rewrites      plain Python that a script has to change, or to mention

Generated code takes its names from `generated_names`, and its helpers from `snippets`.
"""

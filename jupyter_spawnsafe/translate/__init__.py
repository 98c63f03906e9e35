"""Read a notebook or a script, and turn its cells into plain Python.

Reading: `read` (bytes), `notebook` and `script` (cells) give a `document.Document`.
Translating: `translate` gives a `plain.Translation`. For each cell, `skeleton` lifts IPython's syntax out, and then
these edit its text through a `context.Context`:

    magics, cell_magics     the table of magics, with `template` for their fields and `shell` for shell lines
    standins                imports of Colab and IPython, by the table in `hosted`
    paths                   /content in strings
    habits, advice          plain Python that a script has to change, or to mention

Generated code takes its names from `names`, and its helpers from `snippets`.
"""

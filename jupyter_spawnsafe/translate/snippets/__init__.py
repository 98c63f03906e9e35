"""The definitions that scripts embed. `embed` copies one with all that it uses, and drops its annotations.

A snippet imports whole modules of the standard library and other snippets, nothing else, and gives no local variable
the name of one of those or of a builtin that it uses.
"""

from typing import Literal

PLAIN_FORMS = {"run_shell": "run_plain_shell"}
"""Shorter snippets that take another's name, if they do for all its uses in a document."""

RELEASED_DOCSTRINGS = {
    "may_delete": "Whether a shell line would delete only inside the root folder, and not all of it.",
    "write_file": "Do what %%writefile does.",
}
"""A helper is recognised by the first line of its docstring. These stand in scripts of the first release."""

EFFECTS: dict[str, Literal["files", "folder"]] = {
    "change_folder": "folder",
    "download_url": "files",
    "make_folders": "files",
    "only_inside_root": "files",
    "run_program": "files",
    "run_python_file": "folder",
    "run_shell": "files",
    "shell_output": "files",
    "start_in_root": "folder",
    "unzip_archive": "files",
    "write_file": "files",
}

"""Keep a notebook that was written for a throw-away machine away from its owner's files.

`python_access` and `shell.inspector` list what the code does to files, and `local_code` does so for the modules that
it imports. `choice` picks the folder that stands for /content from that list. `guards` rewrites the Python calls that
could reach beyond that folder.
"""

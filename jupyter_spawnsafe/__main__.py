import os
import sys

if __name__ == "__main__":
    # `python -m` puts the working folder first, where a user's `json.py` would be imported, and so run, by `check`.
    if sys.path[0] == os.getcwd() != os.path.dirname(os.path.dirname(__file__)):
        del sys.path[0]

    from jupyter_spawnsafe.frontends.cli import main

    sys.exit(main())

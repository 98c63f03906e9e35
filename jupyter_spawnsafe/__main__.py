import sys

from jupyter_spawnsafe.frontends.cli import main

if __name__ == "__main__":
    sys.exit(main())

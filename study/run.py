"""`python -m study.run` is `study run`."""

import sys

from study.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])

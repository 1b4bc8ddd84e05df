"""`python -m pspace`."""

import sys

from pspace.cli.main import main

if __name__ == "__main__":
    sys.exit(main())

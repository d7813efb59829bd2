"""`python -m launch` in a checkout, which is `promptjax launch`."""

import sys

from promptjax.cli.main import main

sys.exit(main(["launch", *sys.argv[1:]]))

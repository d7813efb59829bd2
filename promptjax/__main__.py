"""`python -m promptjax`."""

import sys

from promptjax.cli.main import main

sys.exit(main())

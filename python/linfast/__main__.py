import sys

from linfast._cli import main

sys.exit(main())

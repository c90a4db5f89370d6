import sys

from memory_rag.cli import main

sys.exit(main())

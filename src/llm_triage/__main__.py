import sys

from llm_triage.cli import main

sys.exit(main())

"""Everything that talks to a model: embedders, the reranker and the chat client."""

import os

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

"""The peers' virtual environment, made on first use."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.speed.protocol import MODEL

_REQUIREMENTS = Path(__file__).with_name("requirements.txt")
_NO_TELEMETRY = {
    "ANONYMIZED_TELEMETRY": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGSMITH_TRACING": "false",
    "MEM0_TELEMETRY": "False",
    "ORT_DISABLE_TELEMETRY": "1",
}


class Environment:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.python = folder / "bin" / "python"
        self._online = os.environ | _NO_TELEMETRY
        self._online |= {"HF_HUB_CACHE": str(folder / "models"), "MEM0_DIR": str(folder / "mem0")}
        # Otherwise every start would wait for the hub to say that the model has not changed.
        self.variables = self._online | {"HF_HUB_OFFLINE": "1"}

    def prepare(self) -> None:
        """Install the peers and download their model, unless that is done already."""
        wanted, stamp = _REQUIREMENTS.read_text(), self._folder / "installed.txt"
        if stamp.exists() and stamp.read_text() == wanted:
            return
        print(f"Installing the peers in {self._folder}", file=sys.stderr)
        if not self.python.exists():
            self._run(sys.executable, "-m", "venv", self._folder)
        # torch goes first and alone, so that a CPU build which pip is configured to find is the one that stays.
        torch = next(line for line in wanted.splitlines() if line.startswith("torch"))
        self._run(self.python, "-m", "pip", "install", "--quiet", torch)
        self._run(self.python, "-m", "pip", "install", "--quiet", "--requirement", _REQUIREMENTS)
        self._run(self.python, "-c", f"import sentence_transformers as s; s.SentenceTransformer({MODEL!r})")
        stamp.write_text(wanted)

    def _run(self, *command: str | Path) -> None:
        subprocess.run(command, check=True, env=self._online, stdout=sys.stderr)

"""A virtual environment for each peer, kept in the user's cache folder."""

import hashlib
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path


def python_with(name: str, requirements: Sequence[str]) -> Path:
    """An interpreter that has these packages. Other pins, or another Python, get a new environment."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "flowweir" / "peers"
    digest = hashlib.sha256(" ".join([sys.version, *requirements]).encode()).hexdigest()[:12]
    folder = cache / f"{name}-{digest}"
    python, finished = folder / "bin" / "python", folder / "installed"
    if not (finished.exists() and python.exists()):
        print(f"installing {name} in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        pip = subprocess.run(
            [python, "-m", "pip", "install", "--quiet", *requirements], capture_output=True, text=True
        )
        if pip.returncode:
            raise SystemExit(f"{pip.stderr}\ncannot install {name}; `--only` can leave it out")
        finished.touch()
    return python

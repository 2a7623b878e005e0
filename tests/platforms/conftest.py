"""Wine's server and its settings last for the whole run, so that each program starts quickly."""

import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def wine():
    os.environ.setdefault("WINEPREFIX", str(Path(__file__).resolve().parents[2] / "build" / "wine"))
    os.environ["WINEDEBUG"] = "-all"
    Path(os.environ["WINEPREFIX"]).mkdir(parents=True, exist_ok=True)

    # What these start would keep a test's pipe open. The server ends by itself a minute after its last program.
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run(["wineserver", "-p60"], check=False, **quiet)
    subprocess.run(["wine", "cmd", "/c", "exit"], check=True, **quiet)

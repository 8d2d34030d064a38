import subprocess
import sys

import pytest


@pytest.fixture
def feedmix(tmp_path):
    """Run the real command line in a scratch folder. With `ok=False` it must fail in one line."""

    def run(*args, ok=True):
        command = [sys.executable, "-m", "app", *map(str, args)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert (done.returncode == 0) == ok, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run

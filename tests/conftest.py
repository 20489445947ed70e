import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import sqnet

# Tests already run side by side, where spinning BLAS threads only slow each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The medical data sets, which may not be redistributed with the code."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the medical data sets in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def shared_models():
    """Other people's models, which may not be redistributed either."""
    folder = Path(__file__).parents[2] / "shared" / "models"
    if not folder.is_dir():
        pytest.skip("needs the published models in ../shared/models")
    return folder


@pytest.fixture(scope="session")
def wbc_design(tmp_path_factory):
    """The default design of the bundled model. Copy its folder before changing it."""
    return sqnet.generate("wbc", tmp_path_factory.mktemp("wbc") / "design")


@pytest.fixture(scope="session")
def sqnet_cli():
    """Run the command line as a user does, and check its exit status."""

    def run(*args, status=0, **options):
        command = [sys.executable, "-m", "sqnet", *map(str, args)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run

import pytest

from sqnet.importer.tflite import litert


@pytest.fixture
def sound_files(monkeypatch):
    """Run LiteRT in this process, which is quicker, for tests whose files cannot crash it."""
    monkeypatch.setattr(litert, "run", lambda jobs: [litert.serve(*job) for job in jobs])

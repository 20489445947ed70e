import pytest

from sqnet.api import sweep
from sqnet.sweeps import report
from sqnet.sweeps.workers import guarded


class Inline:
    """Workers that are this process: starting others is most of what a small sweep costs."""

    def __init__(self, size):
        pass

    def map(self, jobs):
        for key, job in jobs.items():
            yield key, guarded(job)

    def close(self):
        pass


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(sweep, "Local", Inline)
    monkeypatch.setattr(report, "chart", lambda *args: "")

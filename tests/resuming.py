"""A pytest plugin with which an interrupted run goes on where it stopped.

    pytest -p resuming --resume build/regression

A test that has passed is left out, until sqnet or any test changes or the run has passed whole.
"""

import shutil
from pathlib import Path

import pytest

from sqnet.support.cache import Store, digest


def pytest_addoption(parser):
    parser.addoption("--resume", type=Path, metavar="DIR", help="Where to note the passed tests.")


def pytest_configure(config):
    if config.option.resume:
        config.pluginmanager.register(Resuming(config))


class Resuming:
    def __init__(self, config):
        self.config, self.store = config, Store(config.option.resume / "passed")
        self.tests = digest(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py"))))
        self.is_worker = hasattr(config, "workerinput")

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        done = [item for item in items if self.store.get(self.tests + item.nodeid) is not None]
        self.config.hook.pytest_deselected(items=done)
        items[:] = [item for item in items if item not in done]

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.passed and not self.is_worker:
            self.store.put(self.tests + report.nodeid, report.duration)

    def pytest_sessionfinish(self, session, exitstatus):
        if self.is_worker or not self.store.folder.exists():
            return
        if exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.OK
            shutil.rmtree(self.store.folder)

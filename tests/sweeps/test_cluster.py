"""A real Dask scheduler and worker processes, on loopback."""

import os
import socket

import pytest

import sqnet
from sqnet.sweeps import tasks, workers

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={
            "allowed_failures": 0,
            "dashboard": False,
            "dashboard_address": "127.0.0.1:0",
        },
        local_directory=tmp_path_factory.mktemp("dask"),
    ) as cluster:
        yield cluster.scheduler_address


def test_a_cluster_gives_the_local_results_and_a_death_costs_one_point(
    address, tmp_path, monkeypatch
):
    grid = {"sharing": "1-3", "weight_bits": "4,7"}
    local = sqnet.sweep("wbc", tmp_path / "local", **grid, jobs=1)

    def estimate(shared, item, real=tasks.estimate):
        if (item[1].sharing, item[0]["figures"]["weight_bits"]) == (2, 4):
            os._exit(1)
        return real(shared, item)

    with monkeypatch.context() as patch:
        patch.setattr(tasks, "estimate", estimate)
        first = sqnet.sweep("wbc", tmp_path / "dask", **grid, cluster=address, check=False)
    assert first.failed == [first.rows[2]] and "died" in first.rows[2]["error"]
    second = sqnet.sweep("wbc", tmp_path / "dask", **grid, cluster=address)
    assert second.ran == 1 and second.rows == local.rows


def test_workers_with_other_versions_are_refused(address, tmp_path, monkeypatch):
    here = os.getpid()
    monkeypatch.setattr(workers, "source_key", lambda: os.getpid() == here)
    with pytest.raises(sqnet.InputError, match="other versions"):
        sqnet.sweep("wbc", tmp_path, cluster=address)


def test_a_scheduler_that_is_not_there(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.3)
    with socket.socket() as reserved, pytest.raises(sqnet.InputError, match="no Dask scheduler"):
        reserved.bind(("127.0.0.1", 0))
        sqnet.sweep("wbc", tmp_path / "out", cluster=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
    assert not (tmp_path / "out").exists()

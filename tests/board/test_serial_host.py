"""The real host, through pyserial and a pseudo-terminal, against the simulated serial top."""

import json
import os
import select
import socket
import tempfile
import threading
import tty
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import networks
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sqnet
from sqnet.board import hosting
from sqnet.board.benches.tops import build_top
from sqnet.board.image import weights_image
from sqnet.data.loading import load
from sqnet.driver import BoardError, SerialBoard
from sqnet.driver.image import Image
from sqnet.driver.protocol import END, ESCAPE, framed, unframed
from sqnet.graph.ops import Linear

#: Enough for a simulator on a busy machine.
PATIENT = 120


class Cable:
    """Joins a pseudo-terminal, named ``device``, to a socket, and harms what passes on request."""

    def __init__(self, device, board):
        self.device, self._board = device, board
        #: What to do with the byte at each place in a direction, and the bytes that have gone by.
        self.faults, self.counts = {}, {"out": 0, "back": 0}
        self._lock, self._ends = threading.RLock(), []
        self.plug()

    def harm(self, direction, after, fault):
        self.faults = {(direction, self.counts[direction] + after): fault}

    def plug(self):
        with self._lock:
            self._ends = list(os.openpty())
            tty.setraw(self._ends[1])
            self.device.symlink_to(os.ttyname(self._ends[1]))

    def unplug(self):
        with self._lock:
            self.device.unlink()
            while self._ends:
                os.close(self._ends.pop())

    def relay(self, stop):
        while not stop.wait(0.002):
            with self._lock:
                ready = select.select([self._board, *self._ends[:1]], [], [], 0)[0]
                if self._board in ready:
                    data = self._passed("back", self._board.recv(4096))
                    if self._ends:
                        os.write(self._ends[0], data)
                if self._ends and self._ends[0] in ready:
                    self._board.sendall(self._passed("out", os.read(self._ends[0], 4096)))

    def _passed(self, direction, data):
        passed = bytearray()
        for byte in data:
            fault = self.faults.pop((direction, self.counts[direction]), None)
            self.counts[direction] += 1
            if fault == "unplug":
                self.unplug()
                break
            if fault != "lose":
                passed.append(byte ^ 0x10 if fault == "corrupt" else byte)
        return passed


@contextmanager
def plugged_in(design, sim="icarus"):
    build, stop = build_top(design, "serial", sim=sim), threading.Event()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as threads:
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(address := f"{folder}/cable")
            server.listen()
            server.settimeout(PATIENT)
            env = {"DESIGN": str(design.folder), "CABLE": address}
            bench = Path(__file__).with_name("cable_bench.py")
            threads.submit(build.run, bench, env=env, timeout=900)
            far_end, _ = server.accept()
        with far_end:
            cable = Cable(Path(folder, "ttyUSB0"), far_end)
            relaying = threads.submit(cable.relay, stop)
            try:
                yield cable
            finally:
                stop.set()
                relaying.result()
                cable.unplug()


@pytest.fixture(scope="module")
def design(board_design):
    return board_design("icebreaker")


@pytest.fixture(scope="module")
def cable(design):
    with plugged_in(design) as cable:
        yield cable


@pytest.fixture
def board(design, cable):
    with SerialBoard(cable.device, design.folder / "host/weights.npz", timeout=PATIENT) as board:
        yield board


@pytest.fixture(scope="module")
def x(design):
    return networks.samples_for(design.graph, 2)[:, 0, 0]


def test_the_command_gives_goldens_answers(design, cable, x, sqnet_cli, tmp_path):
    np.savez(path := tmp_path / "x.npz", x=x)
    options = ["--engine", "board", "--port", cable.device, "--json"]
    answers = json.loads(sqnet_cli("predict", design.folder, path, *options).stdout)
    assert answers == sqnet.predict(design, x)


# Going out, a restart and a hello take 16 bytes or more; coming back, the reply takes 24 or more.
@pytest.mark.parametrize("fault", ["lose", "corrupt"])
@pytest.mark.parametrize(
    ("direction", "after"),
    [
        ("out", 1),
        ("out", 6),
        ("out", 24),
        ("out", "last"),
        ("back", 9),
        ("back", 30),
        ("back", "last"),
    ],
)
def test_a_harmed_byte_gives_an_error_and_the_next_call_works(
    design, cable, board, x, fault, direction, after, monkeypatch
):
    monkeypatch.setattr(os, "urandom", bytes)  # So that both calls are as long.
    before = cable.counts[direction]
    assert board.predict(x) == sqnet.predict(design, x)
    length = cable.counts[direction] - before
    cable.harm(direction, length - 1 if after == "last" else after, fault)
    # Where no whole reply can come, there is no need to wait long for it.
    if after not in (24, 30):
        board.timeout = 0.7
    with pytest.raises((BoardError, TimeoutError), match="check the cable"):
        board.predict(x)
    monkeypatch.undo()
    cable.faults, board.timeout = {}, PATIENT
    assert board.predict(x[::-1]) == sqnet.predict(design, x[::-1])


def test_an_unplugged_cable(design, cable, board, x):
    cable.harm("out", 22, "unplug")
    for _ in range(2):
        with pytest.raises(BoardError, match="is the board plugged in"):
            board.predict(x)
    cable.plug()
    assert board.predict(x) == sqnet.predict(design, x)


def test_a_port_has_one_user_at_a_time(design, cable, board, x):
    board.predict(x[:1])
    with pytest.raises(sqnet.CheckError, match="and the port free"):
        sqnet.predict(design, x, engine="board", port=str(cable.device))


def test_another_design_gets_no_answer_and_no_weights(design, cable, board, x):
    own = Image.read(design.folder / "host/weights.npz")
    other = replace(own, hardware=own.hardware | {"identity": "0123456789abcdef"})
    other = replace(other, writes=own.writes[:2])
    with SerialBoard(cable.device, other, timeout=PATIENT) as stranger:
        for call in (lambda: stranger.predict(x), lambda: stranger.load_weights(other)):
            with pytest.raises(BoardError, match=f"holds another design: {design.identity}"):
                call()
    assert board.loaded_tag() == own.tag


def test_other_weights_are_used_only_by_name(design, cable, x, tmp_path):
    *hidden, last = design.graph.nodes
    assert isinstance(last.op, Linear)
    last = replace(last, op=replace(last.op, weight=last.op.weight[..., ::-1].copy()))
    graph, model = replace(design.graph, nodes=(*hidden, last)), design.model
    model = replace(model, labels=("up", "down", "strange"))
    (image := tmp_path / "other.npz").write_bytes(weights_image(design, model, graph))
    wanted = sqnet.predict(replace(design, model=model, graph=graph), x)
    assert [row["scores"] for row in wanted] != [row["scores"] for row in sqnet.predict(design, x)]

    on_board = {"engine": "board", "port": str(cable.device)}
    cable.harm("out", 30, "corrupt")
    with pytest.raises(sqnet.CheckError, match="damaged on its way to the board"):
        hosting.load_weights(design, image, cable.device)
    hosting.load_weights(design, image, cable.device)
    assert sqnet.predict(design, x, weights=image, **on_board) == wanted
    with pytest.raises(sqnet.CheckError, match="go back with --weights"):
        sqnet.predict(design, x, **on_board)
    own = design.folder / "host/weights.npz"
    assert sqnet.predict(design, x, weights=own, **on_board) == sqnet.predict(design, x)


def test_the_weights_command_loads_a_retrained_model(design, cable, board, x, tmp_path):
    *hidden, last = design.model.graph.nodes
    last = replace(last, op=replace(last.op, weight=-last.op.weight, bias=-last.op.bias))
    model = replace(design.model, graph=replace(design.model.graph, nodes=(*hidden, last)))
    data, path = (np.repeat(x, 10, axis=0), None), tmp_path / "new.npz"
    result = sqnet.weights(design, model, path, data=data, port=str(cable.device))
    with SerialBoard(cable.device, path, timeout=PATIENT) as new:
        wanted = sqnet.predict(replace(design, model=result.model, graph=result.graph), x)
        assert new.predict(x) == wanted != sqnet.predict(design, x)
    board.load_weights(design.folder / "host/weights.npz")


def test_what_cannot_reach_a_board_is_named(design, board_design, x, tmp_path):
    foreign = board_design("arty").folder / "host/weights.npz"
    for options, error, complaint in [
        ({}, sqnet.CheckError, "No such file"),
        ({"weights": foreign}, sqnet.InputError, "for another design"),
        ({"weights": tmp_path / "none.npz"}, sqnet.InputError, "cannot read"),
        ({"weights": design.folder / "design.json"}, sqnet.InputError, "not a weights image"),
    ]:
        with pytest.raises(error, match=complaint):
            sqnet.predict(design, x, engine="board", port=str(tmp_path / "tty"), **options)
    with pytest.raises(sqnet.InputError, match="has no serial top"):
        hosting.check_port(board_design("pipelined"))


@given(st.lists(st.sampled_from([END, ESCAPE, 0xDC, 0xDD, 0, 7]), min_size=1).map(bytes), st.data())
def test_a_frame_comes_back_whole_or_not_at_all(message, data):
    frame = framed(message)[:-1]
    assert END not in frame and unframed(frame) == message
    at, flip = data.draw(st.integers(0, len(frame) - 1)), data.draw(st.integers(1, 255))
    assert unframed(frame[:at] + frame[at + 1 :]) is None
    assert unframed(frame[:at] + bytes([frame[at] ^ flip]) + frame[at + 1 :]) is None


@pytest.mark.regression
def test_an_ecg_network_on_the_icebreaker_with_a_whole_reload(shared_models, tmp_path):
    model, data = (shared_models / "pytorch" / name for name in ("ecg1d.onnx", "ecg.npz"))
    bits = {"weight_bits": 8, "act_bits": 8, "input_bits": 8}
    design = sqnet.generate(model, tmp_path / "design", data=data, board="icebreaker", **bits)
    x, image = (
        load(data, model=design.model).samples(np.arange(6)),
        design.folder / "host/weights.npz",
    )
    with plugged_in(design, "verilator") as cable:
        assert sqnet.predict(design, x, engine="board", port=str(cable.device)) == sqnet.predict(
            design, x
        )
        with SerialBoard(cable.device, image, timeout=PATIENT) as board:
            board.load_weights(image)
            assert board.predict(x) == sqnet.predict(design, x)

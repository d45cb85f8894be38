"""Groups of ranks, which start, fail and are retried together."""

import os
import signal
import socket
import time

import pytest

import treadle


@pytest.fixture
def meet():
    """A function by which two ranks connect as torch.distributed would. It returns the socket."""

    def meet():
        address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        if treadle.rank() == 0:
            with socket.create_server(address) as server:
                return server.accept()[0]
        while True:
            try:
                return socket.create_connection(address)
            except ConnectionRefusedError:
                time.sleep(0.001)

    return meet


def test_ranks_get_torchruns_variables_and_later_tasks_do_not(client):
    names = "RANK", "WORLD_SIZE", "LOCAL_RANK", "TORCHELASTIC_RESTART_COUNT"

    def describe():
        variables = [os.environ.get(name) for name in names]
        return treadle.rank(), treadle.world_size(), variables, treadle.worker_name()

    first, second = client.gather(client.options(ranks=2).submit(describe))
    assert first[:3] == (0, 2, ["0", "2", "0", "0"])
    assert second[:3] == (1, 2, ["1", "2", "0", "0"])
    assert {first[3], second[3]} == {"w0", "w1"}
    assert client.submit(describe).result()[:3] == (0, 1, [None] * 4)


def test_no_rank_starts_until_all_can(client, gate, eventually, tmp_path):
    client.options(workers="w1").submit(gate)
    eventually(gate.reached.exists)
    ranks = client.options(ranks=2).submit((tmp_path / "started").touch)
    eventually(lambda: "has claimed to come free" in ranks[0].explain())
    later = client.submit(lambda: (tmp_path / "started").exists())
    eventually(lambda: "would delay the group" in later.explain())
    assert not (tmp_path / "started").exists()
    gate.open()
    assert later.result()


def test_two_clients_groups_do_not_deadlock(cluster, client, meet):
    def exchange():
        with meet() as peer:
            peer.send(b"%d" % treadle.rank())
            return int(peer.recv(1))

    with treadle.Client(cluster, set_as_default=False) as other:
        groups = [each.options(ranks=2).submit(exchange) for each in (client, other) * 10]
        assert [[rank.result() for rank in group] for group in groups] == [[1, 0]] * 20


@pytest.mark.parametrize("how", ["raises", "crashes"])
def test_the_error_names_the_rank_that_failed_first(client, meet, how):
    def train():
        with meet() as peer:
            if treadle.rank() == 0 and not peer.recv(1):
                raise RuntimeError("Connection closed by peer")
        time.sleep(0.2)  # so that the other rank reports first
        if how == "crashes":
            os.abort()
        raise KeyError("the cause")

    for rank in client.options(ranks=2).submit(train):
        error = rank.exception()
        assert "rank 1 of 2" in str(error) + str(error.__cause__)
        assert isinstance(error, KeyError if how == "raises" else treadle.TaskError)


def test_a_failure_stops_a_rank_that_would_wait_for_ever(client):
    ranks = client.options(ranks=2).submit(lambda: time.sleep(600) if treadle.rank() else 1 / 0)
    assert all(isinstance(rank.exception(), ZeroDivisionError) for rank in ranks)
    assert client.gather(client.options(ranks=2).submit(treadle.rank)) == [0, 1]


def test_a_retry_runs_every_rank_again_even_one_that_has_returned(client):
    def train():
        run = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
        if run < 2 and treadle.rank() == 1:
            time.sleep(0.1)
            raise KeyError
        return run

    assert client.gather(client.options(ranks=2, retries=2).submit(train)) == [2, 2]
    assert all(rank.exception() for rank in client.options(ranks=2, retries=1).submit(train))


def test_ranks_have_inputs_outputs_and_subtasks(client):
    def split(data):
        return treadle.get_client().submit(len, data).result(), treadle.rank()

    ranks = client.options(ranks=2, outputs=2).submit(split, client.submit(bytes, 5000))
    assert client.gather(ranks) == [[5000, 0], [5000, 1]]


def test_a_group_that_is_too_large_waits_and_says_why(client):
    with pytest.warns(RuntimeWarning, match="waits for 3 workers"):
        ranks = client.options(ranks=3).submit(int)
        assert client.submit(abs, -1).result() == 1
        with pytest.raises(TimeoutError, match="the most that are to be had is 2"):
            ranks[0].result(timeout=3)
    ranks[1].cancel()
    assert treadle.wait(ranks).done == set(ranks)


def test_a_group_of_actors_is_restarted_as_one(client, meet):
    class Trainer:
        def __init__(self):
            self.peer = meet()

        def exchange(self):
            self.peer.send(b"%d" % treadle.rank())
            return int(self.peer.recv(1)), os.environ["TORCHELASTIC_RESTART_COUNT"], os.getpid()

        def crash(self):
            os.abort()

    trainers = client.options(ranks=2, restarts=1).actor(Trainer)
    before = client.gather([each.exchange() for each in trainers])
    assert [each[:2] for each in before] == [(1, "0"), (0, "0")]
    assert trainers[1].crash().exception()
    treadle.wait(client.submit(int))
    after = client.gather([each.exchange() for each in reversed(trainers)])
    assert [each[:2] for each in after] == [(0, "1"), (1, "1")]


def test_a_group_starts_again_when_a_worker_is_lost(tmp_path):
    def train():
        marker = tmp_path / "killed"
        if not marker.exists():
            if treadle.rank() == 1:
                time.sleep(0.1)
                marker.touch()
                os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(600)
        return treadle.worker_name()

    with (
        treadle.LocalCluster(workers=3, device="cpu", worker_grace="100ms") as cluster,
        treadle.Client(cluster, set_as_default=False) as client,
    ):
        assert len(set(client.gather(client.options(ranks=2).submit(train)))) == 2


def test_a_c_function_gives_a_future_for_each_rank(client, plugin):
    ranks = client.options(ranks=2).submit(client.load(plugin, "place"))
    assert [int.from_bytes(bytes(each.result()), "little") for each in ranks] == [200, 201]

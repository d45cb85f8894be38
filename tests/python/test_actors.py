"""Actors: the order of calls, handles, restarts, pools, and calls that run at once."""

import asyncio
import os
import signal
import subprocess
import textwrap
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import treadle


@pytest.fixture
def Log():
    """A class that is sent by value, as a script's would be."""

    class Log:
        made = 0

        def __init__(self, *items):
            self.items = list(items)
            type(self).made += 1

        def add(self, item):
            self.items.append(item)
            return len(self.items)

        def get(self):
            return self.items

        def run(self, function, *args):
            return function(*args)

        def pid(self):
            return os.getpid()

        def count_made(self, _other=None):
            return type(self).made

        def __call__(self, x):
            return x + len(self.items)

    return Log


def is_alive(pid):
    return Path(f"/proc/{pid}/fd/0").exists()


def test_calls_start_in_order_though_one_waits_for_its_argument(client, Log, gate, eventually):
    log = client.actor(Log)
    late = client.submit(gate, "late")
    log.add("first"), log.add(late), log.add("last")
    result = log.get()
    eventually(gate.reached.exists)
    eventually(lambda: "earlier call" in result.explain())
    gate.open()
    assert result.result() == ["first", "late", "last"]


def test_a_call_that_waits_holds_back_no_other_client(cluster, client, Log, gate):
    log = client.actor(Log)
    client.publish("log", log)
    log.add(client.submit(gate, "late"))
    with treadle.Client(cluster, set_as_default=False) as other:
        assert other.lookup("log").add("other").result() == 1
    client.unpublish("log")
    gate.open()
    assert log.get().result() == ["other", "late"]


def test_a_failed_call_does_not_fail_the_next(client, Log):
    log = client.actor(Log)
    failures = [log.run(lambda: 1 / 0), log.add(client.submit(lambda: 1 / 0))]
    assert log.add("next").result() == 1
    assert all(isinstance(each.exception(), ZeroDivisionError) for each in failures)
    assert isinstance(log.missing().exception(), AttributeError)


def test_thousands_of_calls_run_once_and_in_order(client, Log):
    log = client.actor(Log)
    assert client.gather([log.add(i) for i in range(3000)]) == list(range(1, 3001))
    assert log.get().result() == list(range(3000))


def test_a_result_does_not_change_with_the_state(client):
    class Array:
        def __init__(self):
            self.array = np.zeros(1 << 18)

        def bump(self):
            self.array += 1
            return self.array

    actor = client.actor(Array)
    results = [actor.bump() for _ in range(3)]
    assert [set(each) for each in client.gather(results)] == [{1}, {2}, {3}]


def test_an_argument_does_not_reset_the_class(client, Log):
    log = client.actor(Log)
    assert log.count_made().result() == 1
    Log.made = 50
    assert log.count_made(Log()).result() == 1


def test_a_failed_constructor_fails_every_call(client):
    class Broken:
        def __init__(self):
            raise KeyError("no weights")

    actor = client.actor(Broken)
    with pytest.raises(KeyError, match="no weights"):
        actor.predict().result()
    with pytest.raises(KeyError, match="no weights"):
        actor.predict().result()
    assert "no weights" in client.explain(actor)


def test_an_actor_ends_with_its_last_handle_but_not_before_its_calls(client, Log, eventually):
    log = client.actor(Log)
    pid = log.pid().result()
    last = log.run(time.sleep, 0.1)
    del log
    assert last.result() is None
    eventually(lambda: not is_alive(pid))


def test_cancelling_a_handle_kills_the_actor(client, Log, gate, eventually):
    log = client.actor(Log)
    pid = log.pid().result()
    running, queued = log.run(gate), log.add(1)
    eventually(gate.reached.exists)
    client.cancel(log)
    for future in (running, queued, log.get()):
        with pytest.raises(treadle.CancelledError, match="actor has been cancelled"):
            future.result()
    eventually(lambda: not is_alive(pid))


def test_cancelling_a_running_call_spares_the_actor(client, Log, gate, eventually):
    log = client.actor(Log, "kept")
    running, queued = log.run(gate), log.add("cancelled")
    eventually(gate.reached.exists)
    client.cancel([running, queued])
    time.sleep(0.7)  # past the time after which a task would have been killed
    gate.open()
    assert log.get().result() == ["kept"]


def test_a_restart_fails_the_running_call_and_keeps_the_others_in_order(client, Log):
    log = client.options(restarts=1).actor(Log, "new")
    assert log.add("old").result() == 2
    client.gather([log.run(int) for _ in range(20)])  # so that calls are sent ahead
    crash = log.run(lambda: os.kill(os.getpid(), signal.SIGKILL))
    later = [log.add(i) for i in range(50)]
    assert client.gather(later) == list(range(2, 52))
    with pytest.raises(treadle.TaskError, match="SIGKILL|Killed"):
        crash.result()

    log.run(os._exit, 3)
    with pytest.raises(treadle.TaskError, match="the actor has died"):
        log.get().result()


def test_an_actor_outlives_other_tasks_on_its_worker(client, Log, gate, eventually):
    on_w0 = client.options(workers="w0")
    log = on_w0.actor(Log, "state")
    pid = log.pid().result()
    assert on_w0.submit(os.abort).exception()
    assert client.options(workers="w0", time_limit=0.05).submit(time.sleep, 60).exception()
    running = on_w0.submit(gate)
    eventually(gate.reached.exists)
    assert log.get().result() == ["state"]  # while that task has the worker's turn
    running.cancel()
    assert log.pid().result() == pid


def test_an_actor_keeps_its_resources_and_its_share(client, Log, eventually):
    logs = [client.options(share=1, resources={"licence": 1}).actor(Log) for _ in range(2)]
    client.gather([log.get() for log in logs])
    task = client.submit(treadle.worker_name)
    eventually(lambda: "actors hold 100%" in task.explain())
    freed = logs.pop().run(treadle.worker_name).result()
    assert task.result() == freed


def test_an_actors_processes_last_as_long_as_it_does(client, eventually):
    class Server:
        def __init__(self):
            self.pid = subprocess.Popen(["sleep", "60"]).pid

        def get(self):
            return self.pid

    server = client.actor(Server)
    pid = server.get().result()
    assert server.get().result() == pid
    assert is_alive(pid)
    del server
    eventually(lambda: not is_alive(pid))


# ---- Handles ----


def test_tasks_and_actors_can_use_handles(client, Log):
    log = client.actor(Log)
    client.gather(client.map(lambda log, i: log.add(i).result(), [log] * 5, range(5)))
    client.submit(lambda: log.add("closure").result()).result()
    client.submit(lambda add: add("method").result(), log.add).result()
    holder = client.actor(Log, log)
    assert holder.run(lambda: None).result() is None
    assert sorted(log.get().result()[:5]) == list(range(5))
    assert log.get().result()[5:] == ["closure", "method"]


def test_a_stored_handle_keeps_its_actor(client, Log, eventually):
    class Holder:
        def keep(self, log):
            self.log = log

        def ask(self):
            return self.log.pid()

        def drop(self):
            del self.log

    holder = client.actor(Holder)
    holder.keep(client.actor(Log)).result()
    pid = holder.ask().result()
    assert holder.ask().result() == pid
    holder.drop()
    eventually(lambda: not is_alive(pid))


def test_a_call_that_its_task_does_not_wait_for_still_runs(client, Log, eventually):
    log = client.actor(Log)
    client.submit(lambda log: log.add(log.run(time.sleep, 0.1)) and None, log).result()
    eventually(lambda: log.get().result() == [None])


def test_a_task_can_return_an_actor_that_it_has_started(client, Log):
    log, pid = client.submit(lambda: (treadle.get_client().actor(Log, 7), os.getpid())).result()
    os.kill(pid, signal.SIGKILL)
    assert log.get().result() == [7]
    client.cancel(log)


def test_a_named_actor_outlives_its_program_and_an_unnamed_one_does_not(
    client, run_script, eventually
):
    output, _ = run_script("""
        import os, treadle

        class Node:
            def link(self, other):
                self.other = other
            def pid(self):
                return os.getpid()
            def ask_other(self):
                return self.other.pid()

        with treadle.Client() as client:
            named, helper, unnamed = (client.actor(Node) for _ in range(3))
            named.link(helper).result()
            client.publish("node", named)
            print(helper.pid().result(), unnamed.pid().result())
    """)
    helper, unnamed = map(int, output.split())
    eventually(lambda: not is_alive(unnamed))
    assert client.lookup("node").ask_other().result() == helper
    client.unpublish("node")
    eventually(lambda: not is_alive(helper))


def test_an_actor_keeps_its_own_modules_when_another_program_calls(client, run_script, tmp_path):
    def run_with_modules(program, source):
        folder = tmp_path / program
        folder.mkdir()
        for name in "early", "late", f"only_{program}":
            (folder / f"{name}.py").write_text(f"class Of: program = {program!r}")
        start = f"import sys; sys.path.insert(0, {str(folder)!r}); import early, treadle\n"
        return run_script(start + textwrap.dedent(source))[0]

    owner = """
        class Importer:
            def look(self, other):
                import early, late
                return early.Of.program, late.Of.program, other.program

        with treadle.Client() as client:
            client.publish("importer", client.actor(Importer))
    """
    caller = """
        import late, only_caller
        with treadle.Client() as client:
            print(*client.lookup("importer").look(only_caller.Of()).result())
    """
    run_with_modules("owner", owner)
    assert run_with_modules("caller", caller) == "owner owner caller\n"
    client.unpublish("importer")


def test_actors_that_hold_each_other_end_with_their_program(cluster, Log, eventually):
    with treadle.Client(cluster, set_as_default=False) as client:
        a, b = client.actor(Log), client.actor(Log)
        client.gather([a.add(b), b.add(a)])
        pids = client.gather([a.pid(), b.pid()])
    eventually(lambda: not any(map(is_alive, pids)))


def test_a_method_stands_for_a_function(client, Log):
    log = client.actor(Log)
    assert client.gather(client.map(log.add, "abc")) == [1, 2, 3]
    assert [each.result() for each in client.imap(log, range(3))] == [3, 4, 5]
    assert client.gather(client.options(outputs=3).submit(log.get)) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="a call of an actor has no"):
        client.options(retries=1).submit(log.get)


def test_mistaken_options_are_refused(client, Log):
    with pytest.raises(TypeError, match="an actor has restarts"):
        client.options(retries=1).actor(Log)
    with pytest.raises(TypeError, match="a task has retries"):
        client.options(restarts=1).submit(int)
    with pytest.raises(AttributeError, match="only by its own methods"):
        client.actor(Log).items = []


# ---- Pools ----


def test_a_pool_has_an_instance_on_each_worker(client, Log, gate, eventually):
    pool = client.actor_pool(Log)
    busy = pool.run(lambda: gate(treadle.worker_name()))
    eventually(gate.reached.exists)
    others = {pool.run(treadle.worker_name).result() for _ in range(5)}
    gate.open()
    assert {busy.result(), *others} == {"w0", "w1"}
    assert len(others) == 1


def test_a_pool_goes_on_without_an_instance_that_has_died(client, Log):
    pool = client.actor_pool(Log, size=3)
    assert pool.run(os.abort).exception()
    assert client.gather(client.map(pool, range(100))) == list(range(100))


# ---- Calls that run at once ----


def test_async_methods_run_at_once_and_give_the_state_as_it_was(client):
    class Signal:
        def __init__(self):
            self.event, self.seen = asyncio.Event(), []

        async def wait(self, number):
            await self.event.wait()
            self.seen.append(number)
            return self.seen

        async def fail(self):
            raise KeyError("async")

        def send(self):
            self.event.set()

    actor = client.actor(Signal)
    waits = [actor.wait(number) for number in range(600)]
    assert isinstance(actor.fail().exception(), KeyError)
    actor.send()
    assert client.gather(waits) == [list(range(count + 1)) for count in range(600)]


@pytest.mark.parametrize("concurrency", [1, 3])
def test_concurrency_is_a_limit(client, concurrency):
    class Gauge:
        now = peak = 0

        async def work(self):
            self.now += 1
            self.peak = max(self.peak, self.now)
            await asyncio.sleep(0.01)
            self.now -= 1
            return self.peak

    gauge = client.options(concurrency=concurrency).actor(Gauge)
    assert max(client.gather([gauge.work() for _ in range(30)])) == concurrency


def test_plain_methods_run_on_threads_if_asked(client):
    class Meeting:
        def __init__(self):
            self.barrier = threading.Barrier(4)

        def meet(self, array):
            self.barrier.wait()
            return array + 1

    meeting = client.options(concurrency=4).actor(Meeting)
    results = client.gather([meeting.meet(np.full(100_000, i)) for i in range(8)])
    assert [set(each) for each in results] == [{i + 1} for i in range(8)]


def test_an_async_function_runs_as_a_task(client):
    async def later(x):
        await asyncio.sleep(0)
        return await treadle.get_client().submit(abs, x)

    assert client.submit(later, -2).result() == 2


# ---- Workers that go ----


def test_a_lost_worker_restarts_the_actor_and_loses_its_results(Log, gate, eventually):
    with (
        treadle.LocalCluster(workers=2, device="cpu", worker_grace="100ms") as cluster,
        treadle.Client(cluster, set_as_default=False) as client,
    ):
        log = client.options(restarts=1).actor(Log)
        worker, large = log.run(os.getppid).result(), log.run(bytes, 5000)
        treadle.wait(large)
        running, queued = log.run(gate), [log.add(i) for i in range(3)]
        eventually(gate.reached.exists)
        os.kill(worker, signal.SIGKILL)
        with pytest.raises(treadle.DataLostError, match="may have run"):
            running.result()
        with pytest.raises(treadle.DataLostError, match="never run again"):
            large.result()
        delivered = [each.result() for each in queued if not each.exception()]
        assert log.add("last").result() == len(delivered) + 1


def test_draining_moves_an_actor_that_can_restart_and_waits_for_another(Log, eventually):
    with (
        treadle.LocalCluster(workers=2, device="cpu") as cluster,
        treadle.Client(cluster, set_as_default=False) as client,
    ):
        staying = client.options(workers="w0").actor(Log, "kept")
        moving = client.options(restarts=1).actor_pool(Log)
        treadle.wait([staying, moving])
        with (
            pytest.warns(RuntimeWarning, match="lose its state|stays"),
            pytest.raises(TimeoutError),
        ):
            client.drain("w0", timeout=1)
        assert staying.get().result() == ["kept"]
        del staying
        eventually(lambda: len(client.workers()) == 1)
        assert moving.run(treadle.worker_name).result() == "w1"

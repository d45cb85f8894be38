"""Checks the meaning of a call on random programs.

A program defines functions, changes its globals, and submits calls that read and change the same
globals. The expected value of each call comes from a process that is forked at the moment of
submit, so it does not depend on pickling. TEST_SEEDS=500 runs more programs than the usual few.
"""

import os
import pickle
import random
import warnings

import pytest

# The source with which every program starts.
PRELUDE = """
import functools
import types
import numpy as np

number, items, table, options = 1, [1, 2], {"a": [1]}, types.SimpleNamespace(rate=1)
small, large = np.zeros(3), np.zeros(40_000)

class Base:
    level, log, _hidden = 1, [], 0

class Model(Base):
    def __init__(self):
        self.weights = [0]
    def __call__(self, *args):
        self.weights.append(len(self.weights))
        return self.weights, self.level, self.describe()
    def describe(self):
        return helper()

def helper():
    return number

def make_counter():
    count = 0
    def counter(*args):
        nonlocal count
        count += 1
        return count
    return counter

def touch(value):
    "Writes to an argument of any kind, and says what was there."
    if isinstance(value, np.ndarray):
        value += 1
        return float(value[0] + value[-1])
    if isinstance(value, list):
        value.append(0)
        return len(value)
    return value() if callable(value) else value

model, counter, cached = Model(), make_counter(), functools.cache(helper)
f0 = f1 = f2 = lambda *args: 0
"""

# Statements that both the program and its tasks run. {n} is small, so that old values come back.
CHANGES = [
    "number = {n}",
    "number = float({n})",
    "items.append({n})",
    "items[0] = {n}",
    "items = [{n}]",
    "table['a'].append({n})",
    "table['k{n}'] = table.pop('k0', 0)",
    "options.rate = {n}",
    "small[0] += {n}",
    "large[-1] = {n}",
    "Base.level = {n}",
    "Model.level = {n} + 10",
    "Base.log.append({n})",
    "Model.extra = {n}",
    "Model._hidden += {n}",
    "Model._hidden = 0",
    "'extra' in vars(Model) and delattr(Model, 'extra')",
    "Model.describe = lambda self: {n}",
    "model.weights[0] = {n}",
    "model.level = {n}",
    "helper = lambda: number + {n}",
    "helper.note = {n}",
    "counter()",
    "counter = make_counter()",
]

# Expressions that a task returns, to show what it has seen.
READINGS = [
    "number",
    "items",
    "table",
    "options.rate",
    "small.tolist()",
    "float(large[-1])",
    "(Base.level, Model.level, Model.log, Model._hidden)",
    "getattr(Model, 'extra', None)",
    "Model()()",
    "model()",
    "(helper(), getattr(helper, 'note', None))",
    "counter()",
    "cached()",
    "[touch(arg) for arg in args]",
]

FUNCTIONS = ["f0", "f1", "f2"] * 3 + ["model", "model.__call__", "counter", "touch"]
ARGUMENTS = ["number", "items", "small", "large", "counter"]


def call_in_fresh_process(function, args):
    reading, writing = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # the child uses no other thread's lock
        child = os.fork()
    if child == 0:
        try:
            with open(writing, "wb") as pipe:
                pickle.dump(function(*args), pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        value = pickle.load(pipe)
    os.waitpid(child, 0)
    return value


class Program:
    """One random program, which is generated and run a step at a time."""

    def __init__(self, client, seed):
        self.client, self.rng = client, random.Random(seed)
        self.scope = {"__name__": "__main__"}
        self.history = []  # its source so far, for the message of a failure
        self.calls = []  # each call's future and expected value
        self.values = []  # the futures that can be arguments, each with its expected value
        self.execute(PRELUDE)

    def execute(self, source):
        self.history.append(source)
        exec(source, self.scope)

    def change(self):
        return self.rng.choice(CHANGES).format(n=self.rng.randrange(3))

    def define(self):
        rng = self.rng
        body = [self.change() for _ in range(rng.randrange(3))]
        before, after = (", ".join(rng.sample(READINGS, 2)) for _ in range(2))
        lines = ["global number, items, helper, counter", f"seen = repr(({before}))", *body]
        lines.append(f"return seen, {after}")
        self.execute(f"def f{rng.randrange(3)}(*args):\n    " + "\n    ".join(lines))

    def make_value(self):
        name = self.rng.choice(["items", "small", "large"])
        self.history.append(f"# a future of {name}")
        value = self.scope[name]
        future = self.client.submit(lambda x: x, value)
        self.values.append((future, pickle.loads(pickle.dumps(value))))

    def submit(self):
        rng = self.rng
        name = rng.choice(FUNCTIONS)
        function = eval(name, self.scope)
        pairs = [(self.scope[name],) * 2 for name in ARGUMENTS] + self.values
        given, values = zip(*rng.sample(pairs, 1 if name == "touch" else 2), strict=True)
        self.history.append(f"# call {len(self.calls)}: {name}")
        expected = call_in_fresh_process(function, values)
        worker = rng.choice(["w0", "w0", "w1"])
        if rng.random() < 0.5:
            futures = [self.client.submit(function, *given, workers=worker)]
        else:
            futures = self.client.map(function, *([arg] * 2 for arg in given), workers=worker)
        self.calls += [(future, expected) for future in futures]


@pytest.mark.parametrize("seed", range(int(os.environ.get("TEST_SEEDS", 8))))
def test_each_call_gives_what_a_fresh_process_would(client, seed):
    program = Program(client, seed)
    steps = [lambda: program.execute(program.change()), program.define, program.make_value]
    for _ in range(3):
        program.define()
    for step in program.rng.choices([*steps, program.submit], [8, 2, 1, 10], k=90):
        step()

    history = "\n".join(program.history[1:])
    for number, (future, expected) in enumerate(program.calls):
        assert repr(future.result()) == repr(expected), f"call {number} of\n{history}"
    for future, expected in program.values:
        assert list(future.result()) == list(expected)

"""Shows that the check of the layers can fail, by planting each kind of fault in a tiny tree."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[2] / "tools/layers/check.py"
LAYERS = ["common/base", "scheduler/low", "scheduler/high", "worker"]


def function(name, *callees):
    """The source of a function that calls the others."""
    declarations = "".join(f"void {callee}(void);\n" for callee in callees)
    calls = "".join(f"{callee}();" for callee in callees)
    return f"{declarations}void {name}(void) {{ {calls} }}\n"


def ring(size):
    """So many files in one folder, each of which calls the next."""
    return {f"scheduler/low/f{i}.c": function(f"f{i}", f"f{(i + 1) % size}") for i in range(size)}


@pytest.fixture
def check(tmp_path):
    """Builds the given files, and returns the check's complaints about them."""

    def run(files):
        rows = "".join(f"| `{folder}` | |\n" for folder in LAYERS)
        (tmp_path / "page.md").write_text(f"# Page\n\n## Layers\n\n{rows}\n## Other\n\n| `x` | |\n")
        for name, text in files.items():
            for folder in (tmp_path / name).parent, (tmp_path / "obj" / name).parent:
                folder.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        objects = {name: f"obj/{name}.o" for name in files if name.endswith(".c")}
        for source, target in objects.items():
            subprocess.run(["cc", "-I.", "-c", source, "-o", target], cwd=tmp_path, check=True)
        command = [sys.executable, CHECK, "page.md", "obj", *objects.values()]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == (1 if result.stderr else 0)
        return result.stderr

    return run


def test_calls_that_go_down_pass(check):
    files = {
        "common/base/a.c": function("a"),
        "scheduler/low/b.c": function("b", "a"),
        "scheduler/high/c.c": function("c", "a", "b"),
        "worker/d.c": function("d", "a"),
    }
    assert check(files) == ""


def test_a_circle_of_six_files_passes(check):
    assert check(ring(6)) == ""


def test_a_circle_of_seven_files_fails(check):
    complaint = check(ring(7))
    assert "a circle of calls spans 7 files" in complaint
    assert "scheduler/low/f6.c -> scheduler/low/f0.c: calls f0" in complaint


def test_a_circle_through_two_folders_fails(check):
    files = {"scheduler/low/a.c": function("a", "b"), "scheduler/high/b.c": function("b", "a")}
    assert "a circle of calls spans 2 folders" in check(files)


def test_a_call_that_goes_up_fails(check):
    files = {"scheduler/low/a.c": function("a", "b"), "scheduler/high/b.c": function("b")}
    assert check(files) == "scheduler/low/a.c may not use scheduler/high/b.c, but calls b\n"


def test_an_include_that_goes_up_fails(check):
    files = {"scheduler/low/a.c": '#include "scheduler/high/b.h"\n', "scheduler/high/b.h": ""}
    assert check(files) == "scheduler/low/a.c may not use scheduler/high/b.h, but includes it\n"


def test_one_program_may_not_use_another(check):
    files = {"scheduler/low/a.c": function("a"), "worker/b.c": function("b", "a")}
    assert check(files) == "worker/b.c may not use scheduler/low/a.c, but calls a\n"


def test_a_folder_must_be_listed(check):
    assert (
        check({"scheduler/new/a.c": function("a")}) == "scheduler/new is missing from the layers\n"
    )


def test_a_name_may_be_defined_only_once(check):
    files = {"scheduler/low/a.c": function("a"), "worker/a.c": function("a")}
    assert check(files) == "a is defined in both scheduler/low/a.c and worker/a.c\n"

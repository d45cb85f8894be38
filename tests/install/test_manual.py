"""Tests that the manual's commands work as shown, and that its links lead somewhere."""

import re
import shlex
import sys

import pytest
from pages import Command, steps_of
from shell import BUILD, ROOT, run

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]

# A reader runs the commands in the checkout, but the test runs them in an imitation, so pip and
# make are sent to the real one. The long make targets are only checked to exist: `make test` is
# what runs these tests, and CI runs the others itself.
PRELUDE = """
root={root}
pip() {{ (cd "$root" && command pip "$@"); }}
make() {{
    if [[ ${{1-}} =~ ^(test|check|demo|bench|lint) ]]; then grep -q "^$1:" "$root/Makefile"
    else command make -C "$root" "$@"; fi
}}
"""


def imitate_checkout(folder):
    (folder / "build").mkdir(parents=True)
    for name in "include", "examples", "config", "scripts":
        (folder / name).symlink_to(ROOT / name)
    for name in "bin", "lib", "deps", "examples":
        (folder / "build" / name).symlink_to(BUILD / name)


def follow(shell, page):
    """Run all the steps of a page in one shell, and check each command's status and output."""
    steps = list(steps_of(page))
    assert steps
    imitate_checkout(shell.home / "checkout")
    script = [PRELUDE.format(root=shlex.quote(str(ROOT))), "cd checkout", "set +e"]
    for index, step in enumerate(steps):
        if isinstance(step, Command):
            script.append(f"{{ {step.text}\n}} &>~/{index}.out; echo $? >~/{index}.status")
        elif "/" in step.name:
            assert step.text == (ROOT / step.name).read_text()
        else:
            script.append(f"printf %s {shlex.quote(step.text)} >{step.name}")
    shell("\n".join(script), sees_checkout=True)

    for index, step in enumerate(steps):
        if isinstance(step, Command):
            output = (shell.home / f"{index}.out").read_text()
            status = int((shell.home / f"{index}.status").read_text())
            assert (status, step.missing_from(output)) == (step.status, None), (
                f"$ {step.text}\n{output}"
            )


def test_the_readme_can_be_followed(shell):
    prefix = shell.home / "env"
    run(sys.executable, "-m", "venv", "--without-pip", prefix)
    shell.use(prefix)
    shell.env["PIP_PYTHON"] = str(prefix / "bin/python")
    follow(shell, ROOT / "README.md")


def test_the_tutorial_can_be_followed(shell):
    follow(shell, ROOT / "docs/tutorial.md")


@pytest.mark.parametrize(
    "block",
    [
        "```sh\nfalse\ntrue\n```",
        "```console\n$ echo a; echo b\nb\na\n```",
        '```sh\nid  # "z!"\n```',
    ],
)
def test_a_wrong_page_cannot_be_followed(shell, block):
    page = shell.home / "page.md"
    page.write_text(block)
    with pytest.raises(AssertionError, match=r"\$ "):
        follow(shell, page)


@pytest.mark.parametrize(("header", "pages"), [("treadle", "c kernels"), ("task", "tasks")])
def test_the_reference_has_every_function(header, pages):
    source = (ROOT / f"include/treadle/{header}.h").read_text()
    names = set(re.findall(r"^(?!typedef)(?:\w[\w *]*[ *])?(treadle_\w+)\(", source, re.MULTILINE))
    text = "".join((ROOT / f"docs/{page}.md").read_text() for page in pages.split())
    assert len(names) > 15
    assert {name for name in names if f"{name}(" not in text} == set()


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_the_guides_name_files_and_functions_that_exist(page):
    text = (ROOT / page).read_text()
    folders = ["client", "common", "include", "proto", "scheduler", "tests", "worker"]
    paths = set(re.findall(rf"`((?:{'|'.join(folders)})/[\w/.-]*)`", text))
    functions = set(re.findall(r"`(\w+)\(\)`", text))
    assert len(paths) > 20 and len(functions) > 10

    files = (file for folder in folders for file in (ROOT / folder).rglob("*.[ch]"))
    in_source = {name for file in files for name in re.findall(r"(\w+)\(", file.read_text())}
    assert {path for path in paths if not (ROOT / path).exists()} == set()
    assert functions - in_source == set()

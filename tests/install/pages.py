"""Reads a page of the manual as steps that can be run.

- A `sh` block holds commands. Each must succeed, unless its comment says "exits with N". Any text
  in double quotes in the comment must appear in the command's output.
- In a `console` block, commands follow "$ ". The lines after a command must appear in its output,
  in that order.
- A block of source code is a file, whose name is the last that the paragraph before it mentions. A
  block of Python with no name is run.
- In expected output, "..." matches any text, and one space matches several.
"""

import re
from dataclasses import dataclass, field

SUFFIXES = {"yaml": "yaml", "c": "c", "cuda": "cu", "python": "py"}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass
class File:
    name: str
    text: str


@dataclass
class Command:
    text: str
    status: int = 0
    prints: list[str] = field(default_factory=list)

    def missing_from(self, output):
        """Return the first expected line that `output` lacks, or None."""
        lines = iter(" ".join(line.split()) for line in output.splitlines())
        for wanted in self.prints:
            pattern = ".*".join(map(re.escape, " ".join(wanted.split()).split("...")))
            if not any(re.fullmatch(pattern, line) for line in lines):
                return wanted
        return None


def command_of(line):
    comment = line.partition("  # ")[2]
    status = re.search(r"exits with (\d+)", comment)
    prints = [f"...{part}..." for part in re.findall(r'"([^"]+)"', comment)]
    return Command(line, int(status[1]) if status else 0, prints)


def commands_in(block, prompt):
    commands = []
    for line in filter(str.strip, block.replace("\\\n", "").splitlines()):
        if line.startswith(prompt):
            commands.append(command_of(line.removeprefix(prompt)))
        else:
            commands[-1].prints.append(line)
    return commands


def steps_of(page):
    """Yield each File and Command of a page, in order."""
    text, end = page.read_text(), 0
    for block in BLOCK.finditer(text):
        language, body = block.groups()
        paragraph = text[end : block.start()].strip().rpartition("\n\n")[2]
        end = block.end()
        if language in ("sh", "console"):
            yield from commands_in(body, "$ " if language == "console" else "")
        elif language in SUFFIXES:
            names = re.findall(rf"[`\[]([\w/-]+\.{SUFFIXES[language]})[`\]]", paragraph)
            yield File(names[-1] if names else f"unnamed.{SUFFIXES[language]}", body)
            if language == "python" and not names:
                yield Command("python unnamed.py")

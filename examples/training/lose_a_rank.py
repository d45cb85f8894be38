"""lose_a_rank.py FOLDER

Runs train.py twice as a group of two. In the second run a rank is killed, the group starts again,
and the script resumes from its checkpoint. Both runs must end with the same weights. It needs
PyTorch, a running cluster of two workers, and a new FOLDER that they share with this program.
"""

import contextlib
import io
import itertools
import os
import runpy
import signal
import sys
from pathlib import Path

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

import treadle

SCRIPT = str(Path(__file__).resolve().with_name("train.py"))


def die_at(fatal_step: int) -> None:
    steps = itertools.count(1)

    def count_step(*_: object) -> None:
        if next(steps) == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    register_optimizer_step_post_hook(count_step)


def train(folder: Path, fatal_step: int | None = None) -> str:
    """Runs the script as one rank, and returns what it has printed."""
    if fatal_step and treadle.rank() == 1 and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
        die_at(fatal_step)
    sys.argv = [SCRIPT, str(folder)]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(SCRIPT, run_name="__main__")
    return printed.getvalue()


def weights_in(folder: Path) -> dict[str, torch.Tensor]:
    return torch.load(folder / "checkpoint.pt", map_location="cpu")["net"]


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir()
    with treadle.Client() as client:
        group = client.options(ranks=2, retries=1)
        print(*client.gather(group.submit(train, folder / "calm")), sep="")
        resumed = client.gather(group.submit(train, folder / "rough", fatal_step=130))
        print(*resumed, sep="")

    assert all("starts at step 100" in printed for printed in resumed)
    torch.testing.assert_close(weights_in(folder / "rough"), weights_in(folder / "calm"))
    print("the weights are the same")

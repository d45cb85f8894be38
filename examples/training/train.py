"""train.py FOLDER

An ordinary data-parallel script for torchrun, which knows nothing of Treadle. It keeps a checkpoint
in FOLDER, and resumes from that if it is there.
"""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

STEPS, STEPS_PER_CHECKPOINT, WIDTH = 200, 50, 32


def batch_for(step: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    seed = step * dist.get_world_size() + dist.get_rank()
    inputs = torch.randn(128, WIDTH, generator=torch.Generator().manual_seed(seed)).to(device)
    return inputs, inputs[:, :4].sum(1, keepdim=True).sin()


def main(folder: Path) -> None:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")

    torch.manual_seed(0)
    layers = torch.nn.Linear(WIDTH, 128), torch.nn.Tanh(), torch.nn.Linear(128, 1)
    net = DistributedDataParallel(torch.nn.Sequential(*layers).to(device))
    optimizer = torch.optim.Adam(net.parameters(), lr=0.01)

    checkpoint, first_step = folder / "checkpoint.pt", 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device)
        net.load_state_dict(saved["net"])
        optimizer.load_state_dict(saved["optimizer"])
        first_step = saved["step"]
    print(f"rank {dist.get_rank()} starts at step {first_step}, over {dist.get_backend()}")

    for step in range(first_step, STEPS):
        inputs, targets = batch_for(step, device)
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(net(inputs), targets)
        loss.backward()
        optimizer.step()
        if (step + 1) % STEPS_PER_CHECKPOINT == 0 and dist.get_rank() == 0:
            saved = {"net": net.state_dict(), "optimizer": optimizer.state_dict(), "step": step + 1}
            folder.mkdir(exist_ok=True)
            torch.save(saved, folder / "partial.pt")
            (folder / "partial.pt").replace(checkpoint)
            print(f"step {step + 1}: loss {loss.item():.6f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Serves a model from a pool of actors, and checks its answers against a copy in this process.

The pool has an instance on each GPU, or on each worker if there is none. It needs PyTorch, and a
running cluster.
"""

import torch

import treadle

WIDTH, CLASSES = 256, 10


def make_net() -> torch.nn.Module:
    torch.manual_seed(0)
    layers = torch.nn.Linear(WIDTH, 1024), torch.nn.GELU(), torch.nn.Linear(1024, CLASSES)
    return torch.nn.Sequential(*layers).requires_grad_(False)


class Model:
    """Each instance loads the network once, and keeps it for as long as the pool lives."""

    def __init__(self) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.net = make_net().to(self.device)

    def predict(self, batch: torch.Tensor) -> torch.Tensor:
        return self.net(batch.to(self.device))


def ask(model: treadle.Actor, seed: int) -> float:
    """Sends one request from a task, and returns how far the answer is from the right one."""
    batch = torch.randn(64, WIDTH, generator=torch.Generator().manual_seed(seed))
    scores = model.predict(batch).result()
    return float((scores.cpu() - make_net()(batch)).abs().max())


if __name__ == "__main__":
    with treadle.Client() as client:
        pool = client.options(restarts=1).actor_pool(Model)
        client.publish("model", pool)  # other programs can now look it up

        batches = [torch.randn(64, WIDTH) for _ in range(500)]
        net = make_net()
        for batch, scores in zip(batches, client.imap(pool.predict, batches), strict=True):
            torch.testing.assert_close(scores.result().cpu(), net(batch), atol=1e-4, rtol=0)

        errors = [client.submit(ask, client.lookup("model"), seed) for seed in range(8)]
        assert max(client.gather(errors)) < 1e-4
        print(f"{len(client.actors())} instances gave {len(batches) + len(errors)} right answers")
        client.unpublish("model")

"""Models for recorded programs, which get a copy of this file."""

import torch


class Computes(torch.nn.Module):
    def __init__(self, compute):
        super().__init__()
        self.compute = compute

    def forward(self, *inputs):
        return self.compute(*inputs)


def lowers(x):
    return x.tanh()


def lacks_tosa(x):
    return torch.cumprod(x, 0)


def branches(x):
    print("forward ran")
    with open("forward.log", "a") as log:  # noqa: PTH123
        log.write("ran\n")
    return x if x.sum() > 0 else -x


def crashes_linalg(x):
    return x.to(torch.int8) @ x.to(torch.int8)


def model(compute):
    return torch.nn.Sequential(torch.nn.Linear(3, 3), Computes(compute)).eval(), torch.ones(3, 3)

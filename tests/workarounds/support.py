import torch


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def script_of(fixed):
    names = {}
    exec(fixed.script, names)
    return names

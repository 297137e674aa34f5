"""Compiles a small graph network to TOSA with torch-mlir. It fails.

mlirinspect record examples/graph_network.py
"""

import torch
from torch import nn
from torch_mlir import fx


class GraphLayer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.mix = nn.Linear(width, width)

    def forward(self, nodes, sources, targets):
        messages = self.mix(nodes)[sources]
        summed = torch.zeros_like(nodes).index_add(0, targets, messages)
        return torch.relu(nodes + summed)


class GraphNetwork(nn.Module):
    def __init__(self, width=16):
        super().__init__()
        self.layers = nn.ModuleList(GraphLayer(width) for _ in range(2))
        self.head = nn.Linear(width, 1)

    def forward(self, nodes, sources, targets):
        for layer in self.layers:
            nodes = layer(nodes, sources, targets)
        return torch.asinh(self.head(nodes))


if __name__ == "__main__":
    torch.manual_seed(0)
    nodes, (sources, targets) = torch.randn(10, 16), torch.randint(0, 10, (2, 30))
    module = fx.export_and_import(
        GraphNetwork().eval(), nodes, sources.clone(), targets.clone(), output_type="tosa"
    )
    print(module)

"""Graph classification: every batch has another number of nodes and edges."""

from collections.abc import Sequence
from typing import SupportsFloat

import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import BatchNorm, GATConv, GCNConv, global_max_pool, global_mean_pool

TOLERANCE = 0.05


def random_graph() -> Data:
    nodes, label = int(torch.randint(10, 60, ())), torch.randint(3, (1,))
    edges = torch.randint(nodes, (2, nodes * (int(label) + 1)))
    return Data(
        x=torch.randn(nodes, 16) * 0.3 + 1, edge_index=torch.cat([edges, edges.flip(0)], 1), y=label
    )


class Classifier(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.norm, self.second = (
            GCNConv(16, 64),
            BatchNorm(64),
            GATConv(64, 16, heads=4),
        )
        self.third, self.head = GCNConv(64, 64), torch.nn.Linear(128, 3)

    def forward(self, batch: Data) -> object:
        x = self.norm(self.first(batch.x, batch.edge_index)).relu()
        x = self.third(F.elu(self.second(x, batch.edge_index)), batch.edge_index)
        return self.head(
            torch.cat([global_mean_pool(x, batch.batch), global_max_pool(x, batch.batch)], 1)
        )


def job(device: str) -> Sequence[SupportsFloat]:
    graphs, model = [random_graph() for _ in range(1100)], Classifier().to(device)
    optimizer, total, right = torch.optim.Adam(model.parameters(), 3e-3), 0.0, 0.0
    for _ in range(12):
        model.train()
        for batch in DataLoader(graphs[:900], 32, shuffle=True):
            batch = batch.to(device)
            optimizer.zero_grad()
            loss = F.cross_entropy(model(batch), batch.y)
            loss.backward()
            optimizer.step()
            total += loss.item()
        model.eval()
        with torch.no_grad():
            for batch in DataLoader(graphs[900:], 32):
                batch = batch.to(device)
                right += int((model(batch).argmax(1) == batch.y).sum())
    return total, right

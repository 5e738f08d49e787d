"""Adam on log T in torch, as training code usually fits a temperature."""

import numpy as np

from demur.errors import require_extra
from demur.statistics.arrays import Ints
from demur.statistics.blocks import Logits, spans

SETTLED = 1e-7


def solve(logits: Logits, labels: Ints, learning_rate: float, steps: int) -> float:
    """Start at T = 1 and take full-batch steps, until `steps` are done or T has settled."""
    require_extra("workflow", "torch")
    import torch

    with torch.inference_mode(False), torch.enable_grad():
        log_t = torch.zeros((), dtype=torch.float64, requires_grad=True)
        optimiser = torch.optim.Adam([log_t], lr=learning_rate)
        path = [0.0]
        for _ in range(steps):
            optimiser.zero_grad()
            for span in spans(logits, itemsize=1):
                block = torch.from_numpy(logits[span].astype(np.float64))
                target = torch.from_numpy(labels[span].astype(np.int64))
                loss = torch.nn.functional.cross_entropy(
                    block / log_t.exp(), target, reduction="sum"
                )
                torch.autograd.backward(loss / len(labels))
            optimiser.step()
            path.append(log_t.item())
            # Momentum swings through the optimum, so one small step proves nothing.
            if len(path) > 20 and np.ptp(path[-20:]) < SETTLED:
                break
    return float(np.exp(path[-1]))

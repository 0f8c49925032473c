"""A network that outputs payoff matrices, and a guard against divergence. It needs only torch."""

import copy
import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from mg_agents import tuning
from mg_envs._support.arrays import FloatArray


def usable_device(device: str | torch.device) -> torch.device:
    """Return the device, refusing one that torch cannot compute on."""
    try:
        probe = torch.zeros(1, device=device)
        probe.item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
        raise ValueError(f"torch cannot use device={device!r}: {reason}. Try 'cpu'.") from error
    return probe.device


class Waves(nn.Module):
    """Fourier features, [n, k] -> [n, width]: ±log₂(1 + |x|), then sin and cos of 2^j π x / span.

    A plain network is slow to learn that neighbouring squares of a board differ sharply in value.
    `spans` [k] holds the largest size of each entry that gets waves, and 0 for any other. The
    logarithm leaves bits as they are, and tames large numbers without trusting any bound.
    """

    columns: Tensor
    frequencies: Tensor

    def __init__(self, spans: FloatArray) -> None:
        super().__init__()
        sizes = torch.tensor(spans, dtype=torch.float32)
        self.register_buffer("columns", sizes.nonzero()[: tuning.MOST_WAVY_INPUTS, 0])
        octaves = math.pi * 2.0 ** torch.arange(tuning.OCTAVES)
        self.register_buffer("frequencies", octaves / sizes[self.columns, None])
        self.width = len(sizes) + 2 * self.frequencies.numel()

    def forward(self, inputs: Tensor) -> Tensor:
        angles = (inputs[:, self.columns, None] * self.frequencies).flatten(1)
        tamed = (inputs.abs().log1p_() / math.log(2)).copysign_(inputs)
        return torch.cat([tamed, angles.sin(), angles.cos()], dim=1)


class QNetwork(nn.Module):
    """Q(s, a, b) = unit · (V(s) + advantage(s, a, b)), from layers with LayerNorm. It starts at 0.

    `unit` is the size of a reward, so that one learning rate suits rewards of any size.
    """

    unit: Tensor

    def __init__(
        self,
        inputs: int,
        shape: tuple[int, int],
        widths: Sequence[int],
        activation: type[nn.Module] = nn.ReLU,
    ) -> None:
        super().__init__()
        sizes, self.shape = [inputs, *widths], shape
        layers = [(nn.Linear(m, n), nn.LayerNorm(n), activation()) for m, n in pairwise(sizes)]
        self.body = nn.Sequential(*(part for layer in layers for part in layer))
        self.head = nn.Linear(sizes[-1], 1 + math.prod(shape))
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.register_buffer("unit", torch.zeros(()))

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the payoff matrices, [n, inputs] -> [n, A, B]."""
        return self.matrices(self.body(inputs))

    def matrices(self, hidden: Tensor) -> Tensor:
        """Return the payoff matrices from the output of `body`."""
        outputs = self.head(hidden)
        return ((outputs[:, :1] + outputs[:, 1:]) * self.unit).unflatten(1, self.shape)

    def cover(self, reward: float) -> None:
        """Raise `unit` to the size of `reward` if that is larger, and leave every Q as it is."""
        if abs(reward) > (unit := self.unit.item()):
            with torch.no_grad():
                for weights in self.head.parameters():
                    weights.mul_(unit / abs(reward))
                self.unit.fill_(abs(reward))


class DivergenceError(FloatingPointError):
    """Training blew up. The model has been put back to its last good weights."""


class DivergenceGuard:
    """Keeps a recent good copy of some networks and optimisers, and goes back to it if need be.

    The weights that they have when it is made count as good.
    """

    def __init__(self, *parts: nn.Module | torch.optim.Optimizer) -> None:
        self._parts, self._checks = parts, 0
        self._keep()

    def check(self, size: float, bound: float) -> None:
        """Check the present weights. If they have diverged, restore the good ones and raise.

        `size` is the size of their errors or values, and `bound` is the most that a return can be.
        """
        self._checks += 1
        if not size <= tuning.DIVERGED * bound:
            for part, state in zip(self._parts, self._good, strict=True):
                part.load_state_dict(copy.deepcopy(state))
            raise DivergenceError(
                f"Training diverged: the loss or the values reached a size of {size:.3g}, and no "
                f"return exceeds {bound:.3g}. The model keeps its last good weights, from "
                f"{self._checks - self._kept_at:,} updates earlier. Use a lower learning_rate."
            )
        if size <= bound and self._checks - self._kept_at >= tuning.UPDATES_BETWEEN_COPIES:
            self._keep()

    def _keep(self) -> None:
        self._good = [copy.deepcopy(part.state_dict()) for part in self._parts]
        self._kept_at = self._checks

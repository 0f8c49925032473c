"""Networks that regress payoff matrices on states' coordinates, each fit starting from the last."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mg_agents import tuning
from mg_agents.features import FeatureMap, Hidden, rescaling
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.checks import positive, whole_number
from mg_envs._support.extras import needs_extra
from mg_envs._support.limits import check_memory
from mg_envs._support.progress import progress

with needs_extra("torch"):
    import torch

    from mg_agents.estimators.q_network import (
        DivergenceError,
        DivergenceGuard,
        QNetwork,
        Waves,
        usable_device,
    )

_WARM_UP, _BLOCK = 5, 2**13


@dataclass(frozen=True)
class Training:
    """The networks' number and size, and how they are trained. `NeuralPMVI` describes each."""

    members: int
    widths: Sequence[int]
    updates: int
    learning_rate: float
    device: str

    def __post_init__(self) -> None:
        whole_number("members", self.members, least=2)
        whole_number("updates", self.updates)
        positive("learning_rate", self.learning_rate)
        if np.ndim(self.widths) != 1 or not len(self.widths):
            raise ValueError(f"widths is {self.widths!r}, expected a list such as (128, 128).")
        for width in self.widths:
            whole_number("Each of widths", width, least=2)
        usable_device(self.device)


class Ensemble:
    """Several `QNetwork`s of one shape, whose inputs are scaled by the range of a `sample` [n, k].

    With `waves`, they also get Fourier features of each coordinate that takes more than two values.

    Attributes:
        failure: the error, if training diverged. The networks then keep their last good weights,
            and learn no more.
    """

    def __init__(
        self,
        sample: FloatArray,
        shape: tuple[int, int],
        training: Training,
        rng: np.random.Generator,
        *,
        members: int,
        waves: bool,
    ) -> None:
        self.training, self._rng, self._shape = training, rng, shape
        self._scale, points = rescaling(sample)
        self._waves = None
        if waves:
            graded = ((points > points.min(axis=0)) & (points < points.max(axis=0))).any(axis=0)
            self._waves = Waves(graded * 1.0).to(training.device)
            # The phase is 0 at 0 if a coordinate changes sign, and otherwise at its minimum.
            low, high = sample.min(axis=0), sample.max(axis=0)
            origin = np.where((low < 0) & (high > 0), 0.0, low)
            reach = np.maximum(high - origin, origin - low)
            self._scale = FeatureMap(origin, np.where(reach > 0, reach, 1.0))
        inputs = points.shape[1] if self._waves is None else self._waves.width
        sizes = np.array([inputs, *training.widths, shape[0] * shape[1]], np.float64)
        check_memory("The networks", int(32 * members * sizes[1:] @ sizes[:-1]), "Lower widths.")
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(rng.integers(2**63)))
            networks = [QNetwork(inputs, shape, training.widths) for _ in range(members)]
        self.networks = torch.nn.ModuleList(networks).to(training.device, torch.float32)
        for network in networks:
            network.cover(1.0)
        self._optimiser = torch.optim.AdamW(
            self.networks.parameters(), weight_decay=tuning.MEMBER_DECAY, foreach=True
        )
        self._guard = DivergenceGuard(self.networks, self._optimiser)
        self._centre, self._unit = 0.0, 0.0
        self.failure: DivergenceError | None = None

    def fit(
        self, coordinates: FloatArray, targets: FloatArray, weights: FloatArray, updates: int
    ) -> None:
        """Train on `targets` [n, A, B], with each member's own `weights` [members, n, A, B]."""
        given = targets[weights.any(axis=0)]
        if self.failure or not len(given):
            return
        if not np.ptp(given) > 1e-12 * np.abs(given).max():
            self._centre, self._unit = float(given.mean()), 0.0
            return
        updates *= 1 if self._unit else tuning.FIRST_FIT
        # Standard units make the fit the same at any scale and offset of the rewards.
        self._centre, self._unit = float(given.mean()), float(given.std())
        inputs, bound = self._inputs(coordinates), np.ptp(given) / self._unit
        wanted = self._tensor((targets - self._centre) / self._unit)
        shares, rate = self._tensor(weights), self.training.learning_rate
        # Each member's batches come from the states in which it has some weight.
        pools = [np.flatnonzero(own.any(axis=(1, 2))) for own in weights]
        members = [m for m in zip(self.networks, shares, pools, strict=True) if len(m[2])]
        try:
            with torch.enable_grad():
                for update in progress(range(updates + 1), "Training", unit=" updates"):
                    loss = torch.stack([self._loss(*m, inputs, wanted) for m in members]).sum()
                    error = (loss.item() / len(members)) ** 0.5
                    # The last fit's weights may start far from these targets without diverging.
                    bound = bound if update else max(bound, error)
                    self._guard.check(error, bound)
                    if update < updates:  # The last round only checks the final weights.
                        share = min((update + 1) / _WARM_UP, 1 - update / updates)
                        self._optimiser.param_groups[0]["lr"] = rate * share
                        self._optimiser.zero_grad()
                        torch.autograd.backward(loss)
                        self._optimiser.step()
        except DivergenceError:
            self.failure = DivergenceError(
                f"Training diverged: the networks' errors grew past {tuning.DIVERGED:g} times the "
                "range of their targets. They are back at their last good weights, and `policies` "
                "is the last fit that ended well, or else was planned with those weights. Use a "
                f"learning_rate below {rate:g}."
            )

    def predict(self, coordinates: FloatArray) -> FloatArray:
        """Return each member's payoff matrices, [n, k] -> [members, n, A, B]."""
        outputs = np.empty((len(self.networks), len(coordinates), *self._shape))
        with torch.no_grad():
            for begin in range(0, len(coordinates), _BLOCK):
                inputs = self._inputs(coordinates[begin : begin + _BLOCK])
                for own, network in zip(outputs, self.networks, strict=True):
                    own[begin : begin + _BLOCK] = network(inputs).cpu().numpy()
        return outputs * self._unit + self._centre

    def basis(self) -> Hidden:
        """Return the first member's last hidden layer, in NumPy. It must have no waves."""
        named = self.networks[0].get_submodule("body").parameters()
        arrays = [part.detach().cpu().double().numpy() for part in named]
        layers = [arrays[begin : begin + 4] for begin in range(0, len(arrays), 4)]
        return Hidden(self._scale.middle, self._scale.radius, layers)

    def last_layer(self) -> tuple[FloatArray, FloatArray]:
        """Return the weights [A B, d] and offsets [A B] that turn `basis` into its payoffs."""
        head = self.networks[0].get_submodule("head").parameters()
        weights, offsets = (part.detach().cpu().double().numpy() * self._unit for part in head)
        return weights[0] + weights[1:], offsets[0] + offsets[1:] + self._centre

    def _loss(
        self,
        network: torch.nn.Module,
        weights: torch.Tensor,
        pool: IntArray,
        inputs: torch.Tensor,
        targets: torch.Tensor,
    ) -> torch.Tensor:
        """Return one member's weighted mean squared error on a batch of states."""
        if len(pool) > tuning.MEMBER_BATCH:
            pool = pool[self._rng.integers(len(pool), size=tuning.MEMBER_BATCH)]
        batch = torch.as_tensor(pool, device=inputs.device)
        errors, shares = network(inputs[batch]) - targets[batch], weights[batch]
        return (shares * errors.square()).sum() / shares.sum()

    def _inputs(self, coordinates: FloatArray) -> torch.Tensor:
        scaled = self._tensor(self._scale.scaled(coordinates))
        return scaled if self._waves is None else self._waves(scaled)

    def _tensor(self, values: FloatArray) -> torch.Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.training.device)

"""The estimator of Algorithm 2: a ReLU network for each step and side, retrained every episode."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from mg_agents import tuning
from mg_agents.estimators.q_network import usable_device
from mg_agents.estimators.value_targeted.estimator import Estimator
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.limits import check_memory


class TransitionNetwork:
    """f(u; θ) = √m W_L relu(… relu(W_1 u)) of Section 6.3, as a function of a flat θ `[..., P]`."""

    def __init__(self, inputs: int, width: int, depth: int) -> None:
        self.width = width
        self.shapes = list(pairwise([inputs, *[width] * (depth - 1), 1]))
        self.sizes = [rows * columns for rows, columns in self.shapes]

    def initial_weights(self, rng: np.random.Generator) -> FloatArray:
        """Draw θ⁽⁰⁾. Its two halves cancel on an input [u, u], so f starts at zero."""
        layers = [
            np.kron(np.eye(2), rng.normal(0, np.sqrt(4 / self.width), (rows // 2, columns // 2)))
            for rows, columns in self.shapes[:-1]
        ]
        last = rng.normal(0, np.sqrt(2 / self.width), self.width // 2)
        return np.concatenate([*(layer.ravel() for layer in layers), last, -last])

    def __call__(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """Return f at `inputs[n, D]`, `[..., n]`."""
        layers = weights.split(self.sizes, dim=-1)
        for layer, shape in zip(layers[:-1], self.shapes, strict=False):
            inputs = torch.relu(inputs @ layer.unflatten(-1, shape))
        return self.width**0.5 * (inputs @ layers[-1].unsqueeze(-1)).squeeze(-1)

    def features(self, weights: Tensor, inputs: Tensor, target: Tensor) -> Tensor:
        """Return ∇_θ Σ_s' V(s') f(s', z) / √m for `inputs[n, S, D]` and `target[S]`, `[n, P]`."""
        gradient = torch.func.grad(lambda theta, u: self(theta, u) @ target)
        return torch.vmap(gradient, in_dims=(None, 0))(weights, inputs) / self.width**0.5


class NeuralEstimator(Estimator):
    """Equations 6.3 to 6.6, with P(s' | z) = 1/S + f(s', z) and V scaled to a range of 2.

    The loss is Σ_z (f_zᵀ A_z f_z - 2 b_zᵀ f_z), with A_z = Σ V Vᵀ and b_z = Σ y V over the visits
    to z, so it costs the same in every episode. The penalty is mλ‖θ - θ⁽⁰⁾‖²: the printed one
    lacks the m that makes it agree with the bonus. Λ⁻¹ is kept as (I - UᵀU)/λ, and U gains a row
    an episode and is compressed to its numerical rank from time to time.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        rng: np.random.Generator,
        *,
        width: int,
        depth: int,
        radius: float,
        ridge: float,
        iterations: int,
        initial_gradients: bool,
        device: str,
    ) -> None:
        horizon, states, *actions = shape
        count, cells = 2 * (horizon - 1), states * actions[0] * actions[1]
        inputs = 2 * (2 * states + sum(actions))
        self.network = TransitionNetwork(inputs, width, depth)
        size = sum(self.network.sizes)
        activations = cells * states * (inputs + count * (2 * width * depth + states))
        check_memory(
            f"Training {count} networks of {size:,} weights on {cells * states:,} inputs",
            4 * (5 * count * size**2 + cells * size + activations),
            "Use a smaller width or depth, or a game with fewer states.",
        )
        self.radius, self.ridge, self.iterations = radius, ridge, iterations
        self.initial_gradients, self.device = initial_gradients, usable_device(device)
        self.inputs = self._tensor(_encode(states, *actions))
        self.initial = self._tensor(self.network.initial_weights(rng))
        self.weights = self.initial.repeat(count, 1)
        self.squares = self.initial.new_zeros(count, cells, states, states)
        self.products = self.initial.new_zeros(count, cells, states)
        self.factor = self.initial.new_zeros(count, 0, size)
        self.log_det = self.initial.new_zeros(count)

    def predict(self, step: int, v_next: FloatArray) -> FloatArray:
        bounds = np.empty((2, len(self.inputs)))
        for side, sign in enumerate((1, -1)):
            n, values = 2 * step + side, v_next[side]
            target = self._tensor(_standardise(values))
            mean = self._outputs(self.weights[n]) @ target
            features = self._features(n, self.inputs, target)
            square = features.square().sum(-1) - (features @ self.factor[n].T).square().sum(-1)
            bound = mean + sign * self.radius * (square.clamp(min=0) / self.ridge).sqrt()
            bounds[side] = bound.cpu().numpy()
            bounds[side] = values.mean() + np.ptp(values) / 2 * bounds[side]
        return bounds.clip(v_next.min(axis=1, keepdims=True), v_next.max(axis=1, keepdims=True))

    def update(self, count: int, values: FloatArray, cells: IntArray, outcomes: IntArray) -> None:
        if not len(cells):
            return
        visits = [
            (n, int(cells[n // 2]), self._tensor(_standardise(values[n // 2 + 1, n % 2])))
            for n in range(2 * len(cells))
        ]
        for n, cell, target in visits:
            self.squares[n, cell] += torch.outer(target, target)
            self.products[n, cell] += target[int(outcomes[n // 2])] * target
        self._retrain(count)

        # Equation 6.4 freezes each row at the weights that were fitted just after it.
        rows = torch.zeros_like(self.weights).unsqueeze(1)
        for n, cell, target in visits:
            rows[n] = self._features(n, self.inputs[cell : cell + 1], target)
        self._add_to_gram(rows)
        if count % tuning.COMPRESSION_PERIOD == 0:
            self.factor = _compressed(self.factor)

    def absorb(
        self, step: int, v_next: FloatArray, cells: IntArray, outcomes: IntArray, seed: int
    ) -> None:
        seen = np.zeros(self.products.shape[1:])
        np.add.at(seen, (cells, outcomes), 1.0)
        # Later plans' values are unknown, so each row regresses each state's centred indicator.
        targets = self._tensor(np.eye(seen.shape[1]) - 1 / seen.shape[1])
        counts, both = self._tensor(seen), slice(2 * step, 2 * step + 2)
        visits = counts.sum(-1, keepdim=True)
        self.squares[both] += visits.unsqueeze(-1) * targets
        self.products[both] += counts @ targets
        for _ in range(tuning.RETRAININGS_ON_A_LOG):
            self._retrain(len(cells))
        # A cell's rows are all alike, so they enter as one, times the square root of their count.
        rows = self.weights.new_zeros(len(self.weights), len(counts), self.weights.shape[1])
        for target in targets:
            for n in (2 * step, 2 * step + 1):
                rows[n] = visits.sqrt() * self._features(n, self.inputs, target)
            for cell in np.unique(cells).tolist():
                self._add_to_gram(rows[:, cell : cell + 1])
            self.factor = _compressed(self.factor)

    def _add_to_gram(self, rows: Tensor) -> None:
        """Add a row `[N, 1, D]` to each regression's Λ."""
        unexplained = rows - rows @ self.factor.mT @ self.factor
        square = (rows * unexplained).sum(-1, keepdim=True).clamp(min=0)
        self.factor = torch.cat([self.factor, unexplained / (self.ridge + square).sqrt()], dim=1)
        self.log_det += torch.log1p(square.flatten() / self.ridge)

    def information_gain(self) -> float:
        return max(self.log_det.tolist(), default=0.0) / 2

    def arrays(self) -> dict[str, FloatArray]:
        names = ("initial", "weights", "squares", "products", "factor", "log_det")
        return {name: getattr(self, name).cpu().numpy() for name in names}

    def restore(self, arrays: dict[str, FloatArray]) -> None:
        for name in self.arrays():
            setattr(self, name, self._tensor(arrays[name]))

    def _retrain(self, count: int) -> None:
        """Approach the minimum of equation 6.3 by L-BFGS, from the last episode's weights."""
        weights = self.weights.clone().requires_grad_()
        optimiser = torch.optim.LBFGS(
            [weights], max_iter=self.iterations, line_search_fn="strong_wolfe"
        )

        def loss() -> Tensor:
            optimiser.zero_grad()
            outputs = self._outputs(weights)
            fitted = (self.squares * outputs.unsqueeze(-2)).sum(-1)
            error = (outputs * (fitted - 2 * self.products)).sum()
            penalty = self.network.width * self.ridge * (weights - self.initial).square().sum()
            total = (error + penalty) / count
            total.backward()
            return total

        with torch.enable_grad():
            optimiser.step(loss)
        self.weights = weights.detach()

    def _outputs(self, weights: Tensor) -> Tensor:
        """Return f(s', z), `[..., Z, S]`."""
        outputs = self.network(weights, self.inputs.flatten(0, 1))
        return outputs.unflatten(-1, self.inputs.shape[:2])

    def _features(self, n: int, inputs: Tensor, target: Tensor) -> Tensor:
        weights = self.initial if self.initial_gradients else self.weights[n]
        return self.network.features(weights, inputs, target)

    def _tensor(self, array: FloatArray) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.device)


def _compressed(factor: Tensor) -> Tensor:
    """Return fewer rows with nearly the same UᵀU. What is dropped only widens the bonus."""
    strengths, axes = torch.linalg.eigh(factor @ factor.mT)
    dropped = int((strengths < tuning.NEGLIGIBLE_DIRECTION).all(dim=0).sum())
    return axes[..., dropped:].mT @ factor


def _standardise(values: FloatArray) -> FloatArray:
    return (values - values.mean()) / (np.ptp(values) / 2 or 1.0)


def _encode(states: int, max_actions: int, min_actions: int) -> FloatArray:
    """Return the unit vectors [u, u]/√2, `[Z, S, D]`, where u holds s, a, b and s' one-hot.

    Centring each part makes inputs more nearly orthogonal, so the network can tell cells apart.
    """
    sizes = (states, max_actions, min_actions, states)
    parts = [np.eye(n)[index] - 1 / n for n, index in zip(sizes, np.indices(sizes), strict=True)]
    inputs = np.concatenate(2 * parts, axis=-1)
    inputs /= np.linalg.norm(inputs[0, 0, 0, 0]) or 1.0
    return inputs.reshape(-1, states, inputs.shape[-1])

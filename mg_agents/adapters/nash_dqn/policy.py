"""The networks of `NashDQN`, as Stable-Baselines3 policies."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space, preprocess_obs
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, FlattenExtractor, NatureCNN
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from mg_agents import tuning
from mg_agents.adapters.nash_dqn.sights import Positions, Shown, Sight, ViewSight
from mg_agents.estimators.q_network import QNetwork, Waves
from mg_envs._support.arrays import BoolArray, FloatArray, IntArray
from mg_envs._support.checks import whole_number
from mg_envs._support.limits import check_memory
from mg_envs.policies.sampling import sample
from mg_envs.solvers.matrix import MatrixSolution, solve_matrix_game


class Critic(nn.Module):
    """The network that maps a player's observation to the matrix game of that state.

    In another library's environment a player is not told the opponent's mask, but needs it to solve
    the matrix game. So once any action has been illegal, which sets `masked`, the network also
    learns to predict both masks.
    """

    masked: Tensor

    def __init__(
        self,
        sight: Sight,
        extractor: BaseFeaturesExtractor,
        widths: Sequence[int],
        activation: type[nn.Module],
        normalize_images: bool,
    ) -> None:
        super().__init__()
        self.extractor, self.space, self.normalize_images = extractor, sight.space, normalize_images
        waves = Waves(sight.spans) if type(extractor) is FlattenExtractor else None
        self.waves = waves or nn.Identity()
        self.clock = Waves(np.ones(1)) if sight.horizon else None
        inputs = waves.width if waves else extractor.features_dim
        sizes = [inputs + 1 + (self.clock.width if self.clock else 0), *widths]
        weights = np.dot(sizes, [*widths, sight.shape[0] * sight.shape[1]])
        check_memory("The network", 36.0 * weights, "Use a smaller net_arch, or fewer actions.")
        self.q = QNetwork(sizes[0], sight.shape, widths, activation)
        self.legality = nn.Linear(sizes[-1], sum(sight.shape))
        self.register_buffer("masked", torch.tensor(False))

    def forward(self, shown: Shown) -> Tensor:
        """Return the last hidden layer, which `q.matrices` and `legality` read."""
        observations = torch.as_tensor(shown.observations, device=self.masked.device)
        features = self.extractor(preprocess_obs(observations, self.space, self.normalize_images))
        sides = torch.as_tensor(shown.sides[:, None].astype(np.float32), device=features.device)
        inputs = [self.waves(features), sides]
        if self.clock:
            inputs.append(self.clock(torch.as_tensor(shown.time, device=features.device)))
        return self.q.body(torch.cat(inputs, dim=1))

    @torch.no_grad()
    def matrices(self, shown: Shown) -> FloatArray:
        """Return the payoffs, [n, A, B]."""
        return self.q.matrices(self(shown)).cpu().numpy()

    def solve(self, matrices: FloatArray, legal: BoolArray) -> MatrixSolution:
        """Return the equilibria of the legal parts of `matrices`."""
        rows = self.q.shape[0]
        return solve_matrix_game(matrices, legal[:, :rows], legal[:, rows:])


class MlpPolicy(BasePolicy):
    """The trained network, and the moving average of its weights that plays and gives targets.

    Its arguments come from `policy_kwargs`, and mean what they do for `DQN`. A features extractor
    is given one player's observation.
    """

    critic_class = Critic
    default_extractor: type[BaseFeaturesExtractor] = FlattenExtractor

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        lr_schedule: Schedule,
        sight: Sight,
        net_arch: Sequence[int] = (128, 128),
        activation_fn: type[nn.Module] = nn.ReLU,
        features_extractor_class: type[BaseFeaturesExtractor] | None = None,
        **options: Any,
    ) -> None:
        kind = features_extractor_class or self.default_extractor
        super().__init__(observation_space, action_space, features_extractor_class=kind, **options)
        if kind is NatureCNN and self.normalize_images and not is_image_space(sight.space):
            raise ValueError(
                f"CnnPolicy needs uint8 images, got {sight.space!s:.80}. Use MlpPolicy."
            )
        self.sight, self.activation_fn = sight, activation_fn
        self.net_arch = [whole_number("A width in net_arch", width) for width in net_arch]
        extractor = kind(sight.space, **self.features_extractor_kwargs)
        self.q_net = self.critic_class(
            sight, extractor, self.net_arch, activation_fn, self.normalize_images
        )
        self.q_net_target = copy.deepcopy(self.q_net).requires_grad_(False).eval()
        fused = {"fused": True} if self.optimizer_class is torch.optim.Adam else {}
        settings = {"lr": lr_schedule(1), **fused, **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.q_net.parameters(), **settings)

    def act(
        self,
        positions: Positions,
        rng: np.random.Generator,
        uniform: float = 0.0,
        near_best: float = 0.0,
    ) -> IntArray:
        """Sample the pair `a * B + b` in each position. Each player uses its own observation.

        A share `uniform` of the moves is random. Of the rest, a share `near_best` is a softmax best
        reply. Those are the deviations that an opponent would try, so their values matter most.
        """
        critic, rows = self.q_net_target, self.sight.shape[0]
        temperature = tuning.NEAR_BEST_TEMPERATURE * (critic.q.unit.item() or 1.0)
        moves = []
        for side in (0, 1):
            if side == 0 or (isinstance(self.sight, ViewSight) and not self.sight.turns):
                shown = self.sight.shown(positions, side)
                q = critic.matrices(shown)
                _, *strategies = critic.solve(q, shown.legal)
            legal = shown.legal[:, rows:] if side else shown.legal[:, :rows]
            gains = np.matvec(-q.mT if side else q, strategies[1 - side]) / temperature
            gains[~legal] = -np.inf
            soft = np.exp(gains - gains.max(axis=1, keepdims=True))
            mixed = (1 - near_best) * strategies[side] + near_best * _shares(soft)
            chances = (1 - uniform) * mixed + uniform * _shares(legal)
            moves.append(sample(chances, rng.random(len(q))))
        return moves[0] * self.sight.shape[1] + moves[1]

    def set_training_mode(self, mode: bool) -> None:
        # This is called at every step, and only an extractor can have dropout or the like.
        if type(self.q_net.extractor) is not FlattenExtractor:
            self.q_net.extractor.train(mode)
        self.training = mode

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        positions = {key: rows.cpu().numpy() for key, rows in observation.items()}
        return torch.as_tensor(self.act(positions, self.action_space.np_random))

    def _get_constructor_parameters(self) -> dict[str, Any]:
        names = "sight net_arch activation_fn features_extractor_class features_extractor_kwargs"
        kept = {n: getattr(self, n) for n in f"{names} optimizer_class optimizer_kwargs".split()}
        return super()._get_constructor_parameters() | kept | {"lr_schedule": self._dummy_schedule}


class CnnPolicy(MlpPolicy):
    """`MlpPolicy` with Stable-Baselines3's convolutional features extractor, for images."""

    default_extractor = NatureCNN


def _shares(weights: Any) -> FloatArray:
    return weights / weights.sum(axis=1, keepdims=True)

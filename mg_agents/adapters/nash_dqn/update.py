"""One gradient step of minimax Q-learning (Littman, 1994) with a network."""

import math

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim.swa_utils import get_ema_multi_avg_fn

from mg_agents import tuning
from mg_agents.adapters.nash_dqn.policy import MlpPolicy
from mg_agents.adapters.nash_dqn.replay import Rows
from mg_agents.adapters.nash_dqn.sights import ViewSight
from mg_agents.estimators.q_network import DivergenceGuard
from mg_envs._support.arrays import FloatArray, IntArray


class Update:
    """Moves Q(s, a, b) towards r + γ · value(Q'(s')), and the target network Q' towards Q.

    To detect divergence, it bounds a return by `largest_return`, and by `steps` times the largest
    reward so far.
    """

    def __init__(
        self, policy: MlpPolicy, gamma: float, tau: float, steps: float, largest_return: float
    ) -> None:
        self._policy, self._gamma, self._limits = policy, gamma, (steps, largest_return)
        self._guard = DivergenceGuard(policy, policy.optimizer)
        self._average = get_ema_multi_avg_fn(1 - tau)
        critics = policy.q_net_target, policy.q_net
        self._weights = [list(critic.parameters()) for critic in critics]
        self._buffers = list(zip(*(critic.buffers() for critic in critics), strict=True))

    def __call__(self, rows: Rows, rng: np.random.Generator) -> float:
        """Train on `rows`, each seen from a random side, and return the mean squared error."""
        policy, critic, sight = self._policy, self._policy.q_net, self._policy.sight
        for each in (critic, policy.q_net_target):
            each.q.cover(float(np.abs(rows.rewards).max()))
        sides = rng.integers(2, size=len(rows.cells))
        shown, device = sight.shown(rows.now, sides), critic.masked.device
        targets = sight.signs(shown.sides) * self.targets(rows, sides)

        hidden = critic(shown)
        played = torch.as_tensor(rows.cells[:, None], device=device)
        q = critic.q.matrices(hidden).flatten(1).gather(1, played)[:, 0]
        unit = critic.q.unit.item()
        errors = (q - torch.as_tensor(targets, dtype=q.dtype, device=device)) / (unit or 1.0)
        loss = errors.square().mean()
        error = unit * math.sqrt(loss.item())
        if isinstance(sight, ViewSight) and (critic.masked or not shown.legal.all()):
            critic.masked.fill_(True)
            legal = torch.as_tensor(shown.legal, dtype=q.dtype, device=device)
            surprise = binary_cross_entropy_with_logits(critic.legality(hidden), legal)
            loss = loss + tuning.MASK_LOSS_WEIGHT * surprise

        steps, largest_return = self._limits
        size = max(error, q.detach().abs().mean().item())
        self._guard.check(size, max(min(unit * steps, largest_return), unit))
        # Averaging before the step means that the target network gets only checked weights.
        self._average(*self._weights, None)
        for followed, leading in self._buffers:
            followed.copy_(leading)
        policy.optimizer.zero_grad()
        loss.backward()
        policy.optimizer.step()
        return error**2

    def targets(self, rows: Rows, sides: IntArray) -> FloatArray:
        """Return the max player's reward plus the discounted value of each next matrix game."""
        critic, sight = self._policy.q_net_target, self._policy.sight
        targets, live = rows.rewards.astype(np.float64), np.flatnonzero(~rows.ended)
        if len(live):
            later = sight.shown({key: held[live] for key, held in rows.later.items()}, sides[live])
            values = critic.solve(critic.matrices(later), later.legal).value
            targets[live] += self._gamma * sight.signs(later.sides) * values
        return targets

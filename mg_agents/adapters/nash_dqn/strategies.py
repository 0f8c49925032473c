"""A network's equilibrium strategies, as policies of this library."""

import copy
from typing import Any

import numpy as np
import torch

from mg_agents.adapters.nash_dqn.policy import Critic
from mg_agents.adapters.nash_dqn.sights import GameSight, Sight, ViewSight
from mg_envs._support.arrays import BoolArray, FloatArray, States
from mg_envs.policies import Player, Policy, PolicyPair
from mg_envs.policies.observing import Observing
from mg_envs.spec.players import PLAYERS

_BATCH = 4096
"""States for each pass through the network, so that memory does not grow with their number."""


class GameStrategy(Policy):
    """A player's policy in a finite game: its equilibrium strategy in each state's matrix."""

    def __init__(self, critic: Critic, sight: GameSight, player: Player) -> None:
        self._critic, self._sight, self.player = critic, sight, player
        self.reads_points = sight.reads_points

    def probabilities(self, step: int, states: States) -> FloatArray:
        sight, side = self._sight, PLAYERS.index(self.player)
        states = sight.observer.locate(states) if self.reads_points else np.asarray(states)
        horizon, count = sight.observer.horizon, len(sight.legal)
        if (horizon and not 0 <= step < horizon) or ((states < 0) | (states >= count)).any():
            raise ValueError(
                f"The network learned a game of {count:,} states and horizon {horizon}, but is "
                f"asked about step {step} and states up to {states.max(initial=0)}. This may be "
                "another game."
            )
        rows = np.empty((len(states), sight.shape[side]))
        for begin in range(0, len(states), _BATCH):
            shown = sight.shown(sight.at(step, states[begin : begin + _BATCH]), 0)
            solution = self._critic.solve(self._critic.matrices(shown), shown.legal)
            rows[begin : begin + _BATCH] = solution[1 + side]
        return rows

    def __repr__(self) -> str:
        return f"<NashDQN's {self.player} policy>"


class ViewStrategy(Observing):
    """A player's policy in any other environment, which reads that player's own observation.

    If it is not given a mask, it plays only actions that the network predicts to be legal.
    """

    reads_points = True

    def __init__(self, critic: Critic, sight: ViewSight, player: Player) -> None:
        self._critic, self._sight, self.player = critic, sight, player
        self._side = PLAYERS.index(player)
        self.view = sight.views[self._side]

    def probabilities(self, step: int, states: States) -> FloatArray:
        """Return the strategies at this side's vectors [n, k]."""
        if np.shape(states)[1:] != (self.view.width,):
            raise ValueError(
                f"states has shape {np.shape(states)}, but the network learned from observations "
                f"of {self.view.width} numbers. If a wrapper changed them, use `play` or `predict`."
            )
        return self._solved(np.asarray(states, np.float64), None, step)

    def _rows(
        self, numbers: FloatArray, masks: BoolArray, told: bool, step: int | None
    ) -> FloatArray:
        return self._solved(self.view.expand(numbers), masks if told else None, step)

    def _solved(self, vectors: FloatArray, masks: BoolArray | None, step: int | None) -> FloatArray:
        sight, critic, side = self._sight, self._critic, self._side
        if sight.horizon and (step is None or not 0 <= step < sight.horizon):
            raise ValueError(
                f"step is {step}, but the network learned with horizon={sight.horizon}. Pass "
                "step=, counted from 0, or cut the episodes there with max_steps=."
            )
        positions = sight.blank(np.full(len(vectors), step or 0))
        sight.write(positions, slice(None), side, vectors, self.view.everything)
        shown, own = sight.shown(positions, side), sight.actions(side)
        with torch.no_grad():
            hidden = critic(shown)
            q, odds = critic.q.matrices(hidden).numpy(), critic.legality(hidden).numpy()
        for part in own, slice(-1, None) if sight.turns else sight.actions(1 - side):
            likely = odds[:, part] >= odds[:, part].max(axis=1, keepdims=True).clip(max=0)
            shown.legal[:, part] = likely if critic.masked else True
        if masks is not None:
            shown.legal[:, own] = masks
        return np.hstack(critic.solve(q, shown.legal)[1:])[:, own]

    def __repr__(self) -> str:
        return f"<NashDQN's {self.player} policy>"


def strategies(critic: Critic, sight: Sight) -> PolicyPair:
    """Return both players' policies on a copy of `critic`, which training does not change."""
    kind: Any = GameStrategy if isinstance(sight, GameSight) else ViewStrategy
    kept = copy.deepcopy(critic).cpu()
    return PolicyPair(*(kind(kept, sight, player) for player in PLAYERS))

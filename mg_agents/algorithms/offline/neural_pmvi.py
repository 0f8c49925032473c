"""PMVI with networks in place of fixed features. torch is imported only when an agent is made."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from mg_agents import tuning
from mg_agents.algorithms.offline.learner import FeatureArgument, first_rows
from mg_agents.algorithms.offline.pmvi import PessimisticNash
from mg_agents.algorithms.offline.posterior import Hedging, PosteriorMinimax
from mg_agents.estimators.cell_model import CellModel
from mg_agents.estimators.coordinates import coordinates_of
from mg_agents.estimators.linear_model import LinearModel
from mg_agents.estimators.model import QEstimate
from mg_agents.estimators.moments import LinearMoments
from mg_envs._support.arrays import Seed
from mg_envs._support.checks import nonnegative
from mg_envs._support.progress import progress
from mg_envs.data.counts import Data
from mg_envs.planning.fixed_point import value_iteration
from mg_envs.planning.stage import StageRule
from mg_envs.policies import Player, Policy, PolicyPair
from mg_envs.spec.knowledge import Described

if TYPE_CHECKING:
    from mg_agents.estimators.ensemble import Ensemble

_ROWS_FOR_FEATURES = 2**20


class NeuralPMVI(PosteriorMinimax):
    """Pessimistic minimax value iteration with networks that generalise between states.

    With finite states, an ensemble gives each cell a prior, which the cell's own rows correct. With
    continuous states, one network gives Q, and a regression on its last layer gives the error.
    Nothing is guaranteed, so measure the policies with `certify` or the exact tools.

    Args:
        seed: fixes the weights, the batches and the draws. A fit then repeats exactly on the CPU.
        beta: the bonus, in standard deviations of the estimate's error.
        hedge: whether to hedge over draws around the pessimistic Q in finite states, as
            `PosteriorMinimax` does. Otherwise play is that Q's equilibrium, as in Algorithm 1.
        members, widths: the number of networks in the ensemble, and the widths of their layers.
        updates, learning_rate: Adam's steps for each step of the game, and its highest rate.
        device: where torch trains, such as "cuda".
        features: coordinates [S, k] for finite states, to use in place of their observations.

    See `OfflineLearner` for the other arguments.

    Attributes:
        ensemble: the networks that were trained last. It is None if finite states have no
            coordinates. There is then nothing to generalise from, and a plain table is used.
    """

    def __init__(
        self,
        env: Described,
        seed: Seed = None,
        *,
        beta: float = tuning.NETWORK_PESSIMISM,
        hedge: bool = True,
        members: int = tuning.MEMBERS,
        widths: Sequence[int] = tuning.MEMBER_LAYERS,
        updates: int = tuning.UPDATES_A_STEP,
        learning_rate: float = tuning.MEMBER_RATE,
        device: str = "cpu",
        features: FeatureArgument = None,
        pool: bool | None = None,
        horizon: int | None = None,
        discount: float | None = None,
    ) -> None:
        from mg_agents.estimators.ensemble import Training

        self.training = Training(members, widths, updates, learning_rate, device)
        self.beta, self.hedge = nonnegative("beta", beta), hedge
        super().__init__(
            env, seed, features=features, pool=pool, horizon=horizon, discount=discount
        )
        self.ensemble: Ensemble | None = None
        self._failure: Exception | None = None

    def fit(self, dataset: Data) -> Self:
        """Learn from scratch, and return the agent. Raise `DivergenceError` if training diverges.

        `policies` is then the previous fit, or else a plan with the networks' last good weights.
        """
        earlier = dict(vars(self))
        self._rng, self._failure = np.random.default_rng(self.seed), None
        super().fit(dataset)
        if (failure := self._failure) is not None:
            if earlier["_policies"] is not None:
                vars(self).update(earlier)
            raise failure
        return self

    def learn_policies(self, data: Data) -> PolicyPair:
        from mg_agents.estimators.network_cells import NetworkCellModel

        known, given, self.ensemble = self.knowledge, self._features is not None, None
        if known.n_states is None:
            self.model = self._last_layer(data)
        elif (coordinates := coordinates_of(known, self.players, given)) is None:
            self.model = CellModel(known, self.method, self.pool).update(data)
        else:
            model = NetworkCellModel(known, coordinates, self.training, self._rng, self.pool)
            self.model = model.update(data)
        return self.plan()

    def stage_rule(self, player: Player) -> StageRule[QEstimate]:
        if self.hedge and self.knowledge.n_states is not None:
            return Hedging(self.knowledge, player, self._normals, self.beta)
        return PessimisticNash(self.knowledge, player, self.beta)

    def _plan_for(self, player: Player) -> tuple[float, Policy]:
        from mg_agents.estimators.network_cells import NetworkCellModel

        known, model = self.knowledge, self.model
        if not isinstance(model, NetworkCellModel):
            return super()._plan_for(player)
        sweeps = known.horizon or math.ceil(min(known.steps_left(), tuning.MOST_SWEEPS))
        with progress(None, f"Networks for {player}", total=sweeps, unit=" steps") as bar:
            self.ensemble = model.start_training(bar.update)
            if known.horizon is None:
                # Policy iteration needs a fixed backup, so the networks are trained beforehand.
                value_iteration(model, self.stage_rule(player), np.zeros(model.n_states), sweeps)
                model.stop_training()
            planned = super()._plan_for(player)
        model.stop_training()
        self._failure = self._failure or self.ensemble.failure
        return planned

    def _last_layer(self, data: Data) -> LinearModel:
        """Train a network on the first rows, and regress all of them on its last hidden layer."""
        from mg_agents.estimators.fitted_iteration import train_on_points
        from mg_agents.estimators.network_points import NetworkPointModel

        if self._features is not None:
            raise ValueError(
                "NeuralPMVI learns the features of continuous states itself. Leave features= out, "
                "or give them to PMVI."
            )
        known = self.knowledge
        sample, shards = first_rows(known, data, _ROWS_FOR_FEATURES)
        pooled = LinearMoments(known, self.pool).pooled or sample.steps is None
        self.ensemble = train_on_points(known, sample, pooled, self.training, self._rng)
        self._failure = self._failure or self.ensemble.failure
        return NetworkPointModel(known, self.ensemble, self.pool).update(shards)

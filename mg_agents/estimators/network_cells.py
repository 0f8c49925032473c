"""The model of a finite game in which networks give the prior, and each cell's rows correct it."""

from collections.abc import Callable

import numpy as np

from mg_agents.estimators.cell_model import CellLayer, CellModel
from mg_agents.estimators.ensemble import Ensemble, Training
from mg_agents.estimators.model import spread
from mg_agents.estimators.ridge_cells import CellFit
from mg_envs._support.arrays import FloatArray, IntArray
from mg_envs._support.limits import check_memory
from mg_envs.spec.knowledge import Knowledge


class NetworkCellModel(CellModel):
    """A cell model whose prior is the mean prediction of an ensemble of networks.

    At each step, the ensemble is trained on that step's targets, starting from the weights of the
    step after. `CellDesign.posterior` then fits the residuals. Each cell is held out from one
    member, and the errors of those held-out predictions give the posterior variance. In a cell
    without rows, the variance between the members is added. If that leaves more variance in total
    than the plain table does, the step is solved with the table.

    Attributes:
        coordinates: a vector for each state, [S, k].
        ensemble: the networks, or None before `start_training`. The table is used until then.
    """

    def __init__(
        self,
        knowledge: Knowledge,
        coordinates: FloatArray,
        training: Training,
        rng: np.random.Generator,
        pool: bool | None = None,
    ) -> None:
        super().__init__(knowledge, "posterior", pool, every_state=True)
        self.coordinates, self._training, self._rng = coordinates, training, rng
        size = training.members * self.n_states * self.floats_per_state
        check_memory("The networks' estimates", 40 * size, "Use fewer members.")
        self._folds = rng.integers(training.members, size=knowledge.shape)
        self.ensemble: Ensemble | None = None
        self._after_training: Callable[[], object] | None = None

    def start_training(self, after_each: Callable[[], object] = lambda: None) -> Ensemble:
        """Make untrained networks, and train them in each regression from now on."""
        self._after_training = after_each
        self.ensemble = Ensemble(
            self.coordinates[~self.knowledge.terminal],
            self.knowledge.shape[1:],
            self._training,
            self._rng,
            members=self._training.members,
            waves=True,
        )
        return self.ensemble

    def stop_training(self) -> None:
        """Freeze the networks. Each cell's rows still correct their predictions."""
        self._after_training = None

    def _posterior(
        self, layer: CellLayer, states: IntArray, reached: FloatArray, following: FloatArray
    ) -> CellFit:
        table, design = super()._posterior(layer, states, reached, following), layer.design
        if self.ensemble is None or not len(design.cells):
            return table
        means, scatter = layer.moments(layer.entries.rewards + reached, layer.entries.scatter)
        coordinates, folds = self.coordinates[states], self._folds[states]
        if self._after_training is not None:
            # A cell's weight levels off, or the states near the start would be all that counts.
            weights = design.fill(0.0, design.counts / (design.counts + 1))
            shown = folds != np.arange(self._training.members)[:, None, None, None]
            targets = design.fill(0.0, means)
            self.ensemble.fit(coordinates, targets, weights * shown, self._training.updates)
            self._after_training()
        predictions = self.ensemble.predict(coordinates)
        held_out = np.take_along_axis(predictions, folds[None], axis=0).take(design.cells)
        guess, prior = spread(following) + self.reward_spread, predictions.mean(axis=0)
        variance = design.posterior(means - held_out, scatter, guess).variance
        playable = self.knowledge.playable()[states]
        if not variance.sum(where=playable) < table.variance.sum(where=playable):
            return table
        correction = design.posterior(means - prior.take(design.cells), scatter, guess).mean
        disagreement = predictions.var(axis=0)
        disagreement.put(design.cells, 0.0)
        return CellFit(prior + correction, variance + disagreement)

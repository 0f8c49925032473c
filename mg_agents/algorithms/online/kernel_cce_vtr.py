"""KernelCCE-VTR and KernelCCE-VTR+. docs/theory/kernel-cce-vtr.md proves their guarantees."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

from mg_agents.algorithms.online.checked_env import TwoPlayerEnv
from mg_agents.algorithms.online.quadrature import QuadratureCCEVTR
from mg_agents.confidence.budget import Budget
from mg_agents.confidence.counted import CountedEstimator
from mg_agents.estimators.value_targeted.bernstein import BernsteinEstimator
from mg_agents.estimators.value_targeted.estimator import Estimator
from mg_agents.estimators.value_targeted.hoeffding import HoeffdingEstimator
from mg_agents.estimators.value_targeted.mixture_features import MixtureDesign, design_of
from mg_agents.estimators.value_targeted.paper import (
    PaperBernsteinEstimator,
    PaperHoeffdingEstimator,
)
from mg_envs._support.arrays import FloatArray, Seed
from mg_envs._support.checks import failure_chance, nonnegative, unknown_name, whole_number
from mg_envs.spec.knowledge import Knowledge
from mg_envs.spec.mixtures import DeltaMixture

Estimators = dict[str, Callable[[MixtureDesign, FloatArray, float, float], Estimator]]


class KernelCCEVTR(QuadratureCCEVTR):
    """Learns a game by playing both sides: Algorithm 1 of Li et al. (2022), with a Hoeffding bonus.

    It estimates the transitions by value-targeted regression on the game's basis or kernel, and
    keeps counts for each cell if the game has neither. Rewards that it is not given are learnt too.
    With probability 1 - δ, `upper - lower` bounds the duality gap in every episode.

    Args:
        env: a PettingZoo parallel environment, which may be wrapped.
        seed: fixes the agent's play and the environment's draws.
        delta: the chance that any bound ever fails.
        radius: "adaptive", or "paper" for the paper's radius with its constants corrected.
        radius_scale: multiplies the radius. Below 1 it gives up the guarantee.
        misspecification: ι of Theorem 10, the L1 distance from the transitions to the mixture.
            The default is the game's own, and less than that gives up the guarantee.
        rank: the most features to keep of the cell kernel. What is dropped widens the bonus.
        nodes: for continuous states, the number of parts into which each axis is cut.
        knowledge: describes an environment that is not from this library.

    Raises:
        ValueError: if the game's rewards or length have no known bound, or it would not fit in
            memory.
    """

    _estimators: ClassVar[Estimators] = {
        "adaptive": HoeffdingEstimator,
        "paper": PaperHoeffdingEstimator,
    }

    def __init__(
        self,
        env: TwoPlayerEnv,
        seed: Seed = None,
        *,
        delta: float = 0.05,
        radius: str = "adaptive",
        radius_scale: float = 1.0,
        misspecification: float | None = None,
        rank: int | None = None,
        nodes: int | None = None,
        knowledge: Knowledge | None = None,
    ) -> None:
        super().__init__(env, seed, knowledge, nodes)
        delta = failure_chance(delta)
        if radius not in self._estimators:
            error = unknown_name("radius", radius, self._estimators)
            raise ValueError(f"{error} To scale one by hand, pass radius_scale=.")
        if rank is not None and radius == "paper":
            raise ValueError("The paper's radius has no term for truncation. Leave out rank=.")
        rank = None if rank is None else whole_number("rank", rank)
        radius_scale = nonnegative("radius_scale", radius_scale)

        known = self.knowledge
        mixture = known.mixture or DeltaMixture.of_shape(known.shape)
        iota = mixture.misspecification if misspecification is None else misspecification
        iota = nonnegative("misspecification", iota)
        if radius_scale < 1:
            self.doubt("radius_scale is below 1")
        if iota < mixture.misspecification:
            self.doubt("misspecification is below the game's own")
        if radius == "paper" and (known.rewards is None or known.horizon is None):
            raise ValueError(
                "The paper's radius is for a game with a horizon whose rewards are told. "
                'Leave out radius="paper".'
            )
        self._mixture = replace(mixture, misspecification=iota)
        self.delta, self._delta_left = delta, self._split_delta(delta)
        settings: dict[str, Any] = {
            "delta": delta,
            "radius": radius,
            "radius_scale": radius_scale,
            "misspecification": iota,
            "rank": rank,
        }
        settings |= {"nodes": self._on_grid.grid.nodes} if self._on_grid else {}
        if isinstance(mixture, DeltaMixture) and radius != "paper" and rank is None:
            counted = CountedEstimator(known, Budget.of(self._delta_left), radius_scale)
            self._begin(counted, settings, sparse=True)
        else:
            self._begin_regressions(settings)

    def _begin_regressions(self, settings: dict[str, Any]) -> None:
        radius, cells = settings["radius"], self.knowledge.playable().ravel()
        design = design_of(self._mixture, cells, centred=radius != "paper", rank=settings["rank"])
        # An open-ended game has one regression, as a game of two steps has.
        rewards = self._rewards if self.knowledge.horizon else self._rewards.repeat(2, axis=0)
        kind, scale = self._estimators[radius], settings["radius_scale"]
        estimator = kind(design, rewards, self._delta_left, scale)
        if self._mixture.misspecification > 0 and isinstance(estimator, PaperBernsteinEstimator):
            self.doubt("the paper has no Bernstein bound for a misspecified game")
        self._begin(estimator, settings)

    def _prepare_for(self, arrays: dict[str, Any]) -> None:
        super()._prepare_for(arrays)
        # Version 0.1.0 kept a dense regression for each cell, which cannot be turned into counts.
        if isinstance(self.estimator, CountedEstimator) and "theta" in arrays:
            self._begin_regressions(self._settings)


class KernelCCEVTRPlus(KernelCCEVTR):
    """Algorithm 3 of Li et al. (2022): rows weighted by their variances, and a Bernstein bonus.

    It takes the arguments of `KernelCCEVTR` and gives the same guarantee. It gains most where the
    next value varies little compared with its range.
    """

    _estimators: ClassVar[Estimators] = {
        "adaptive": BernsteinEstimator,
        "paper": PaperBernsteinEstimator,
    }

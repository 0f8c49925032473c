"""Policies that read one player's own observation in a third party's environment."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mg_envs._support.arrays import BoolArray, FloatArray, IntArray, States
from mg_envs.policies.files import Record, record_of, restored
from mg_envs.policies.policy import Policy
from mg_envs.policies.sampling import sample
from mg_envs.policies.tabular import TabularPolicy
from mg_envs.policies.uniform import shares
from mg_envs.spec.players import Player
from mg_envs.spec.point_layout import PointLayout, with_idling
from mg_envs.spec.sides import WAITING, sight_text, sights
from mg_envs.spec.views import MASK, View


class Observing(Policy):
    """A policy that reads an environment's own observations, and never plays a masked action.

    Attributes:
        shared_state: whether it learned from `env.state()`, and so must be given that.
    """

    takes_step = True
    shared_state = False
    view: View
    player: Player

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
        *,
        step: int | None = None,
    ) -> tuple[Any, None]:
        """Sample the environment's own action for an observation, or for each of a batch.

        Args:
            action_masks: the mask from the info, if the observation holds none.
            step: how many steps have been played, for a policy that was given a horizon.
        """
        rows = self.distribution(observation, action_masks, step=step)
        draws = self._randomness.generator.random(rows.shape[:-1])
        return sample(rows, draws) + self.view.first_action, None

    def distribution(
        self, observation: Any, action_masks: ArrayLike | None = None, *, step: int | None = None
    ) -> FloatArray:
        """Return what `predict` samples from: [actions], or [n, actions] for a batch."""
        view = self.view
        try:
            batch = view.unbatched(observation)
            each = [observation] if batch is None else batch
            given: Any = [None] * len(each)
            if action_masks is not None:
                given = np.reshape(action_masks, (len(each), view.n_actions))
            numbers = np.array([view.numbers(one, bounded=False) for one in each])
            masks = np.array([view.mask(*pair) for pair in zip(each, given, strict=True)])
        except ValueError as error:
            hint = " It learned from env.state(), so pass that." * self.shared_state
            raise ValueError(f"The {self.player} policy cannot read this: {error}.{hint}") from None
        if not each:
            return np.empty((0, view.n_actions))
        masks = with_idling(masks)
        told = action_masks is not None or (isinstance(each[0], dict) and MASK in each[0])
        rows = shares(self._rows(numbers, masks, told, step) * masks, masks)
        return rows[0] if batch is None else rows

    @abstractmethod
    def _rows(
        self, numbers: FloatArray, masks: BoolArray, told: bool, step: int | None
    ) -> FloatArray:
        """Return the probabilities [n, actions]. `told` is whether the caller gave the masks."""

    def _record(self) -> Record:
        return {"view": self.view.header(), "player": self.player, "shared": self.shared_state}

    def _needs_a_mask(self) -> ValueError:
        return ValueError(
            f"This observation does not say what the {self.player} player may do. Pass "
            'action_masks=info["action_mask"].'
        )


class ObservingTable(Observing, TabularPolicy):
    """A table whose states are labelled by their observations. It is uniform in unseen states.

    Attributes:
        first_steps: the earliest step at which each state appears in the data. If the table has a
            step axis, `predict` uses this step unless it is given one.
        whole: whether the labels hold an observation's numbers, rather than its one-hot vector.
    """

    first_steps: IntArray
    whole: bool

    @classmethod
    def of(
        cls,
        policy: TabularPolicy,
        view: View,
        player: Player,
        first_steps: IntArray,
        whole: bool,
        shared_state: bool = False,
    ) -> Self:
        """Return `policy`, which is over labelled states, as the policy of one player."""
        own = cls.unchecked(policy.table, policy.state_labels, policy.action_labels)
        own.view, own.player, own.first_steps = view, player, first_steps
        own.whole, own.shared_state = whole, shared_state
        return own

    def record(self) -> Record:
        own = {"form": "observing table", "steps": self.first_steps, "whole": self.whole}
        return super().record() | self._record() | own

    @classmethod
    def from_record(cls, record: Record, features: object = None) -> Self:
        table, view = TabularPolicy.from_record(record), View.restored(record["view"])
        return cls.of(table, view, *(record[k] for k in ("player", "steps", "whole", "shared")))

    def _rows(
        self, numbers: FloatArray, masks: BoolArray, told: bool, step: int | None
    ) -> FloatArray:
        rows, view = np.zeros(masks.shape), self.view
        for row, own, mask in zip(rows, numbers, masks, strict=True):
            text = sight_text(view, own if self.whole else view.expand(own), mask)
            shown, _, legal = text.partition("/")
            by_mask = self._states.get(shown, {})
            if not told and self._masked and len(by_mask) != 1:
                raise self._needs_a_mask()
            if by_mask:
                state = by_mask.get(legal, next(iter(by_mask.values())))
                at = self.first_steps[state] if step is None else step
                row[:] = self.probabilities(int(at), [state])[0]
        return rows

    @cached_property
    def _states(self) -> dict[str, dict[str, int]]:
        """The state of each sight, by its numbers and then by its mask."""
        found: dict[str, dict[str, int]] = {}
        for state, sight in enumerate(sights(self.state_labels)[self.player == "min"]):
            if sight != WAITING:
                shown, _, legal = sight.partition("/")
                found.setdefault(shown, {})[legal] = state
        return found

    @cached_property
    def _masked(self) -> bool:
        return any(any(by_mask) for by_mask in self._states.values())


class ObservingPoints(Observing):
    """A policy over points, which `layout` makes from the observations.

    Attributes:
        needs_step: whether each step has its own strategy, so that `predict` needs `step`.
    """

    reads_points = True

    def __init__(
        self,
        policy: Policy,
        view: View,
        player: Player,
        layout: PointLayout,
        needs_step: bool,
        shared_state: bool,
    ) -> None:
        self.policy, self.view, self.player = policy, view, player
        self.layout, self.needs_step, self.shared_state = layout, needs_step, shared_state

    def probabilities(self, step: int, states: States) -> FloatArray:
        """Return the play at this player's vectors [n, k], if every action is legal."""
        vectors = np.asarray(states, np.float64)
        if vectors.ndim < 2 or vectors[0].size != self.view.width:
            raise ValueError(f"states has shape {vectors.shape}, expected [n, {self.view.width}].")
        masks = np.ones((len(vectors), self.view.n_actions), np.bool_)
        points = self.layout.to_move(self.player, vectors.reshape(len(vectors), -1), masks)
        return self.policy.probabilities(step, points)

    def record(self) -> Record:
        return self._record() | {
            "form": "observing points",
            "policy": record_of(self.policy),
            "layout": vars(self.layout),
            "needs_step": self.needs_step,
        }

    @classmethod
    def from_record(cls, record: Record, features: object) -> Self:
        policy, view = restored(record["policy"], features), View.restored(record["view"])
        layout = PointLayout(**record["layout"])
        return cls(policy, view, record["player"], layout, record["needs_step"], record["shared"])

    def _rows(
        self, numbers: FloatArray, masks: BoolArray, told: bool, step: int | None
    ) -> FloatArray:
        if self.player in self.layout.masked and not told:
            raise self._needs_a_mask()
        if step is None and self.needs_step:
            raise ValueError("This policy depends on the step. Pass step=, counted from 0.")
        points = self.layout.to_move(self.player, self.view.expand(numbers), masks)
        return self.policy.probabilities(step or 0, points)

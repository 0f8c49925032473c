"""A state of a third party's environment as one point, for a learner with features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mg_envs._support.arrays import BoolArray, FloatArray
from mg_envs.spec.players import Player


@dataclass(frozen=True)
class PointLayout:
    """A state's point is one player's vector, or the opponent's while that player is waiting.

    If the legal actions vary, the vector is followed by a flag that is 1 if it is min's vector, and
    then by both players' masks.

    Attributes:
        width: the length of the vector.
        alternates: whether a player sometimes has no move.
        masked: the players who sometimes may not play every action.
    """

    width: int
    n_max_actions: int
    n_min_actions: int
    alternates: bool = False
    masked: Sequence[Player] = ()

    @property
    def plain(self) -> bool:
        """Whether a point is only the vector."""
        return not (self.alternates or self.masked)

    def points(self, vectors: FloatArray, of_min: BoolArray | bool, masks: BoolArray) -> FloatArray:
        """Return the points of vectors [n, k], given both players' masks [n, A + B]."""
        if self.plain:
            return vectors
        points = np.zeros((len(vectors), self.width + 1 + masks.shape[1]))
        points[:, : vectors.shape[1]], points[:, self.width] = vectors, of_min
        points[:, self.width + 1 :] = masks
        return points

    def to_move(self, player: Player, vectors: FloatArray, masks: BoolArray) -> FloatArray:
        """Return the points at which `player` is to move, without knowing the opponent's mask.

        The opponent is assumed to wait if players alternate, and otherwise to have every action.
        """
        others = self.n_max_actions + self.n_min_actions - masks.shape[1]
        theirs, of_min = np.full((len(masks), others), not self.alternates), player == "min"
        both = [theirs, masks] if of_min else [masks, theirs]
        return self.points(vectors, of_min, np.hstack(both))

    def legal(self, points: FloatArray) -> tuple[BoolArray, BoolArray]:
        """Return both players' masks at points that are not `plain`."""
        first, second = np.hsplit(points[:, self.width + 1 :] > 0, [self.n_max_actions])
        return with_idling(first), with_idling(second)


def with_idling(masks: BoolArray) -> BoolArray:
    """Return masks [n, actions] in which a player with no move has the first action."""
    masks = np.array(masks, order="C")
    masks[:, 0] |= ~masks.any(axis=1)
    return masks

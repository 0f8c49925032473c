"""The two players of a third party's environment, and the labels that its states are given.

A *sight* is one player's observation as text: its numbers and, after a slash, its action mask.
A state's label joins the two sights, as in "0110/101 | -", where a dash marks a waiting player.
The end of play has the empty label.
"""

import json
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

from mg_envs._support.arrays import BoolArray, FloatArray
from mg_envs._support.checks import unknown_name
from mg_envs._support.limits import MAX_ACTIONS
from mg_envs.spec.views import View

WAITING, BETWEEN, END = "-", " | ", ""

_TO_DIGITS = bytes.maketrans(bytes(range(10)), b"0123456789")


@dataclass(frozen=True)
class Sides:
    """The agents of an environment and their spaces, with the max player first.

    Attributes:
        shared_state: whether both are shown `env.state()` in place of their observations.
        score: the rule that made the two agents' rewards zero-sum, or None if they were already.
    """

    name: str
    agents: tuple[str, ...]
    views: tuple[View, ...]
    turn_based: bool
    shared_state: bool = False
    score: str | None = None

    @classmethod
    def of(
        cls,
        env: Any,
        max_agent: Hashable | None = None,
        shared_state: bool = False,
        score: str | None = None,
    ) -> Self:
        """Read the spaces of a two-player `ParallelEnv` or `AECEnv`."""
        agents = ordered_agents(env, max_agent)
        if shared_state and getattr(env, "state_space", None) is None:
            raise ValueError("shared_state=True needs an environment with `state_space`.")
        views = []
        for agent in agents:
            own = choices(env, agent)
            space = env.state_space if shared_state else env.observation_space(agent)
            views.append(View.of(space, len(own), own[0]))
        names = tuple(map(str, agents))
        return cls(name_of(env), names, tuple(views), takes_turns(env), shared_state, score)

    @property
    def whole(self) -> bool:
        """Whether both are shown only whole numbers."""
        return all(view.whole for view in self.views)

    def header(self) -> dict[str, Any]:
        """Return the sides as JSON values."""
        return dict(json.loads(json.dumps(asdict(self))))

    @classmethod
    def restored(cls, header: Mapping[str, Any]) -> Self:
        """Build from `header()`."""
        views = tuple(map(View.restored, header["views"]))
        return cls(**{**header, "agents": tuple(header["agents"]), "views": views})


def ordered_agents(env: Any, max_agent: Hashable | None = None) -> tuple[Hashable, ...]:
    """Return the agent who maximises, by default the first, and then the other."""
    agents = tuple(env.possible_agents)
    if len(agents) != 2:
        raise ValueError(f"The environment's agents are {list(agents)}, expected exactly two.")
    if max_agent not in (None, *agents):
        raise unknown_name("max_agent", max_agent, map(str, agents))
    return agents[::-1] if max_agent == agents[1] else agents


def choices(env: Any, agent: Hashable) -> range:
    """Return the range of numbers that the environment uses for an agent's actions."""
    space = env.action_space(agent)
    if not isinstance(space, spaces.Discrete) or space.n > MAX_ACTIONS:
        raise ValueError(
            f"{agent} acts in {space}, expected a Discrete space of at most {MAX_ACTIONS:,} "
            "actions. Number the actions in a wrapper."
        )
    return range(int(space.start), int(space.start + space.n))


def name_of(env: Any) -> str:
    """Return what an environment calls itself."""
    return str(getattr(env, "metadata", {}).get("name", type(env.unwrapped).__name__))


def takes_turns(env: Any) -> bool:
    """Return whether one agent moves at a time. A parallelizable `AECEnv` does not count."""
    return isinstance(env, AECEnv) and not getattr(env, "metadata", {}).get("is_parallelizable")


def sight_text(view: View, numbers: FloatArray, mask: BoolArray) -> str:
    """Return a sight as text, without rounding. A mask that allows everything is left out."""
    if view.digits:
        text = numbers.astype(np.uint8).tobytes().translate(_TO_DIGITS).decode()
    else:
        text = ",".join([repr(x + 0).removesuffix(".0") for x in numbers.tolist()])
    legal = mask.tobytes()
    return f"{text}/{legal.translate(_TO_DIGITS).decode()}" if b"\0" in legal else text


def sight_masks(view: View, texts: list[str]) -> BoolArray:
    """Return the masks [n, actions] of sights. A player with no move has an empty one."""
    every, none = "1" * view.n_actions, "0" * view.n_actions
    digits = "".join(none if text == WAITING else text.partition("/")[2] or every for text in texts)
    return np.frombuffer(digits.encode(), np.uint8).reshape(len(texts), view.n_actions) == ord("1")


def sight_numbers(view: View, texts: list[str]) -> FloatArray:
    """Return the numbers [n, size] of sights. A player with no move has `view.blank`."""
    numbers = np.tile(view.blank, (len(texts), 1))
    for row, text in zip(numbers, texts, strict=True):
        if text != WAITING:
            entries = text.partition("/")[0]
            row[:] = list(entries) if view.digits else entries.split(",")
    return numbers


def sights(labels: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the max player's sight in each of some states, and the min player's."""
    pairs = [label.split(BETWEEN) if label != END else (WAITING, WAITING) for label in labels]
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]

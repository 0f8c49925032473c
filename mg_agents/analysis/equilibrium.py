"""Three tests of whether the players of a log are already at an equilibrium."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from mg_agents.analysis.departures import FEWEST_ROWS, Departures, Residuals, Strata, dependence
from mg_agents.analysis.findings import EquilibriumTest, Finding
from mg_agents.analysis.findings import EquilibriumTests as EquilibriumTests
from mg_envs._support.arrays import IntArray
from mg_envs.data.counts import Counts, Data
from mg_envs.data.dataset import Dataset
from mg_envs.data.statistics import are_shards
from mg_envs.data.transitions import Transitions
from mg_envs.logs.pooling import refutation_of_pooling
from mg_envs.spec.knowledge import Described, Knowledge
from mg_envs.spec.players import PLAYERS

_THIN = f"It needs a state with {FEWEST_ROWS} rows in which the choices vary."
_NO_ORDER = "It needs the order of the moves: each row's episode (episode=) and step (step=)."


def equilibrium_tests(
    env: Described, dataset: Data, level: float = 0.05, *, pool: bool | None = None
) -> EquilibriumTests:
    """Test three things that hold if both players follow one Markov equilibrium.

    The actions that a player takes in a state pay the same, counting what follows. A move does not
    depend on the player's last move. Nor does it depend on the opponent's present move. Each test
    looks at the whole log, at each state, and at each state and step, and corrects its p-values for
    all those comparisons. The result is an `EquilibriumTests`.

    Args:
        env: an environment, a game or its `Knowledge`, with finitely many states.
        dataset: a `Dataset` or shards of one. With their `Counts`, the second test is left out.
        level: each test's chance of rejecting true equilibrium play, at most 0.5.
        pool: whether play is taken to be the same at every step. By default it is in an open-ended
            game, in a repeated matrix game, and in data without steps.
    """
    if not 0 < level <= 0.5:
        raise ValueError(f"level is {level!r}, expected a chance of a false alarm, such as 0.05.")
    known, successive = Knowledge.of(env), list[IntArray]()
    if isinstance(dataset, Dataset):
        successive += _successive_moves(dataset)
    elif are_shards(dataset):
        dataset = _noting(dataset, successive)
    counts = Counts.of(dataset)
    Counts.of(counts, known)  # This checks the data against the game.
    if counts.provenance.get("repeats"):
        raise ValueError("Some of the data is a copy of the rest. Leave out the copies.")
    log = counts.transitions
    if pool is False and not log.has_steps:
        raise ValueError("pool is False, but the data has no steps to keep apart.")
    strata = Strata(log, known.shape[0], _steady(known, log) if pool is None else pool)
    name = known.labels.action
    test = partial(_test, known, strata, level)

    cut = strata.pooled and log.steps.any() and "fingerprint" not in log.provenance
    payoffs = Residuals(known, log.without_the_clock(impute=False) if cut else log, strata)
    equal_payoffs = test(
        "equal payoffs",
        {player: partial(payoffs.departures, player) for player in PLAYERS},
        lambda player, a, _: f"{player}'s {name(player, a)!r:.40}",
    )
    moves = strata.of(log.steps, log.states), log.max_actions, log.min_actions, log.counts
    independent_moves = test(
        "independent moves",
        {"both": partial(dependence, *moves)},
        lambda _, a, b: f"min's {name('min', b)!r:.40} when max plays {name('max', a)!r:.40}",
    )
    serial = EquilibriumTest("serial independence", level, (), _NO_ORDER)
    if successive:
        steps, states, *actions = np.hstack(successive)
        own = strata.of(steps, states)
        serial = test(
            serial.name,
            {p: _tallied(own, *actions[2 * i : 2 * i + 2]) for i, p in enumerate(PLAYERS)},
            lambda p, a, b: f"{p}'s {name(p, b)!r:.40} after its {name(p, a)!r:.40}",
            "It assumes that the table lists the moves in order of play."
            * ("step" not in log.provenance.get("columns", ["step"])),
        )
    return EquilibriumTests(equal_payoffs, serial, independent_moves)


def _test(
    known: Knowledge,
    strata: Strata,
    level: float,
    name: str,
    by_player: Mapping[str, Callable[[IntArray], Departures]],
    describe: Callable[[str, int, int], str],
    note: str = "",
) -> EquilibriumTest:
    """Apply Bonferroni's correction, with an equal share for each player and way of grouping."""
    families = [
        (player, detail, found)
        for player, departures in by_player.items()
        for detail, groups in strata.groupings()
        if len((found := departures(groups)).groups)
    ]
    findings = []
    for player, detail, found in families:
        for group, first, second, rows, effect, error, p in zip(
            *(c.tolist() for c in found), strict=True
        ):
            state = int(strata.states[group]) if detail == "step" else group
            findings.append(
                Finding(
                    player=player,
                    state=None if detail == "log" else known.labels.state(state),
                    step=int(strata.steps[group]) if detail == "step" else None,
                    what=describe(player, first, second),
                    rows=round(rows),
                    effect=effect,
                    error=error,
                    p_value=min(p * len(found.groups) * len(families), 1.0),
                )
            )
    findings.sort(key=lambda each: (each.p_value, -abs(each.effect) / (each.error or np.inf)))
    if not findings:
        hint = " If play is the same at every step, pass pool=True."
        note = _THIN + hint * bool(strata.steps.any())
    return EquilibriumTest(name, level, tuple(findings), note)


def _steady(known: Knowledge, log: Transitions) -> bool:
    """Return whether an equilibrium has no reason to change from step to step."""
    if known.horizon is None or not log.has_steps:
        return True
    repeated = log.played.sum() == 1 and not log.ended[log.steps < log.steps.max()].any()
    alike = known.stationary or ("stationary" in known.guesses and not refutation_of_pooling(log))
    return bool(repeated and alike)


def _successive_moves(rows: Dataset) -> list[IntArray]:
    """Return the step, the state, and each player's last and present move, [6, n], if known."""
    if rows.episodes is None or rows.steps is None or rows.continuous:
        return []
    order = np.lexsort((rows.steps, rows.episodes))
    follows = (np.diff(rows.episodes[order]) == 0) & (np.diff(rows.steps[order]) == 1)
    last, now = order[:-1][follows], order[1:][follows]
    moves = [own[when] for own in (rows.max_actions, rows.min_actions) for when in (last, now)]
    return [np.stack([rows.steps[now], rows.states[now], *moves])] * bool(len(now))


def _noting(shards: Iterable[Dataset], successive: list[IntArray]) -> Iterator[Dataset]:
    for shard in shards:
        yield shard  # It is checked before it is read here.
        successive += _successive_moves(shard)


def _tallied(strata: IntArray, last: IntArray, now: IntArray) -> Callable[[IntArray], Departures]:
    shape = tuple(int(column.max()) + 1 for column in (strata, last, now))
    keys, counts = np.unique(np.ravel_multi_index((strata, last, now), shape), return_counts=True)
    strata, last, now = np.unravel_index(keys, shape)
    return partial(dependence, strata, last, now, counts.astype(np.float64))

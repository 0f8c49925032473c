"""The game whose rewards and transitions are the averages of a dataset."""

import numpy as np
from scipy import sparse

from mg_envs._support.arrays import FloatArray
from mg_envs._support.limits import check_memory
from mg_envs.data.counts import Counts, Data, StepCounts, sum_by
from mg_envs.models.sealed import finished
from mg_envs.models.tabular import TabularGame
from mg_envs.planning.endless import with_an_exit
from mg_envs.spec.knowledge import Described, Knowledge


def empirical_game(knowledge: Described, dataset: Data) -> TabularGame:
    """Return the game in which each cell has the mean reward and next states of its rows.

    The game has the shape, masks, start, horizon and discount of `knowledge`. A cell without rows
    behaves like the average row of its state, and a state without rows pays nothing from then on.
    If play must end but the rows form a closed loop, the loop is given a small chance of ending.

    Results in this game are estimates, and they flatter a policy that was fitted on the same rows.
    `certify` accepts the game only with data that was recorded in it.
    """
    known = Knowledge.of(knowledge)
    counts = Counts.of(dataset, known, imputes=True)
    if counts.transitions.terminal.any() and not known.terminal.any():
        raise ValueError(
            "The data has terminal rows, and the knowledge has no terminal state for them to lead "
            "to. Add a state for the end, and list it in `terminal`."
        )
    check_memory("The log's model", 80 * np.prod(known.shape, dtype=float) * counts.n_layers)
    rewards, transitions = zip(*(_layer(known, entries) for entries in counts.layers), strict=True)
    game = TabularGame(
        rewards[0] if counts.pooled else np.array(rewards),
        transitions[0] if counts.pooled else list(transitions),
        discount=known.discount,
        horizon=known.horizon,
        max_mask=known.max_mask,
        min_mask=known.min_mask,
        terminal=known.terminal,
        start=known.start,
        labels=known.labels,
        name="empirical model",
    )
    return finished(game, knowledge=game.knowledge.guessing(fingerprint=game.fingerprint))


def _layer(known: Knowledge, entries: StepCounts) -> tuple[FloatArray, sparse.csr_array]:
    """Return the rewards [S, A, B] and the transitions [S A B, S] of one layer of counts."""
    n_states, n_cells, per_state = known.shape[0], entries.visits.size, entries.visits[0].size
    cells, counts, end = entries.cells, entries.counts, known.terminal.argmax()
    successors = np.where(entries.next_states == n_states, end, entries.next_states)
    paid = entries.by_cell(entries.reward_sums)
    idle = idle_leads = np.flatnonzero(~entries.visits.any(axis=(1, 2)))
    if known.horizon is None and known.discount == 1 and known.terminal.any():
        leaving = counts * (1 - with_an_exit(entries).take(cells))
        cells, counts = np.tile(cells, 2), np.append(counts - leaving, leaving)
        successors = np.append(successors, np.full(len(leaving), end))
        idle_leads = np.full(len(idle), end)

    # The matrix has a row for each cell and then one for each state. An entry counts in both.
    sources = np.concatenate([cells, n_cells + cells // per_state, n_cells + idle])
    weights = np.concatenate([counts, counts, np.ones(len(idle))])
    totals = sum_by(sources, weights, n_cells + n_states)
    targets = np.concatenate([successors, successors, idle_leads])
    chances = weights / totals[sources]
    outcomes = sparse.csr_array((chances, (sources, targets)), shape=(len(totals), n_states))

    chosen, unseen = np.arange(n_cells), (known.playable() & (entries.visits == 0)).ravel()
    chosen[unseen] = n_cells + chosen[unseen] // per_state
    check_memory("The log's model", 60 * np.diff(outcomes.indptr)[chosen].sum(), "Use more data.")
    means = np.append(paid, paid.sum(axis=(1, 2))) / np.where(totals > 0, totals, 1)
    return means[chosen].reshape(known.shape), outcomes[chosen]

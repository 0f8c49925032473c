"""The results of the tests of equilibrium play, as text, tables and a plot."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from mg_envs._support.text import printable

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MOST_PLOTTED = 8


class Finding(NamedTuple):
    """The clearest departure from equilibrium play in one place, under the user's labels.

    Attributes:
        player: "max", "min" or "both".
        state, step: where it was found. Each is None if all were taken together.
        what: the action or the pair of actions, in words.
        effect, error: its size and standard error. For payoffs it is what the action earns its
            player beyond the other actions. Otherwise it is a rise in probability.
        p_value: corrected for every action, state, step and player that the test looked at.
    """

    player: str
    state: str | None
    step: int | None
    what: str
    rows: int
    effect: float
    error: float
    p_value: float

    @property
    def place(self) -> str:
        """Where it was found, in words."""
        state = "over all states" if self.state is None else f"in state {self.state!r:.40}"
        return state + f" at step {self.step}" * (self.step is not None)


@dataclass(frozen=True, eq=False)
class EquilibriumTest:
    """One prediction of equilibrium play, tested on a log.

    Attributes:
        findings: the clearest departure in each place that has enough rows, the clearest first.
        note: why there are no findings, or what they assume.
    """

    name: str
    level: float
    findings: tuple[Finding, ...] = field(repr=False)
    note: str = ""

    @property
    def p_value(self) -> float | None:
        """The corrected p-value of the whole test, or None if it could not be made."""
        return self.findings[0].p_value if self.findings else None

    @property
    def effect(self) -> float | None:
        """The size of the clearest departure. Chosen from many, it tends to be too large."""
        return self.findings[0].effect if self.findings else None

    @property
    def rejected(self) -> bool:
        """Whether the log refutes the prediction at `level`."""
        return bool(self.findings) and self.findings[0].p_value <= self.level

    def __str__(self) -> str:
        if not self.findings:
            return f"{self.name.capitalize()}: not tested. {self.note}"
        found = self.findings[0]
        p = "p < 0.0001" if found.p_value < 1e-4 else f"p = {found.p_value:.2g}"
        verdict = "rejected" if self.rejected else "not rejected"
        way = "more" if found.effect > 0 else "less"
        change = f"is {way} likely by {abs(found.effect):.3g}"
        if self.name == "equal payoffs":
            change = f"pays {abs(found.effect):.3g} {way} than its other actions"
        return printable(
            f"{self.name.capitalize()}: {verdict} ({p}). The clearest departure is {found.place}: "
            f"{found.what} {change} (standard error {found.error:.2g}, {found.rows:,} rows). "
            f"{self.note}".rstrip()
        )


@dataclass(frozen=True, eq=False)
class EquilibriumTests:
    """The three tests of equilibrium play. Iterate over it to get them in turn."""

    equal_payoffs: EquilibriumTest
    serial_independence: EquilibriumTest
    independent_moves: EquilibriumTest

    def __iter__(self) -> Iterator[EquilibriumTest]:
        return iter((self.equal_payoffs, self.serial_independence, self.independent_moves))

    @property
    def rejected(self) -> bool:
        """Whether the log refutes equilibrium play, with a correction for the number of tests."""
        made = [test for test in self if test.findings]
        return any(len(made) * test.findings[0].p_value <= test.level for test in made)

    def to_frame(self) -> "pd.DataFrame":
        """Return every finding of every test, one a row."""
        import pandas as pd

        rows = [(test.name, *found) for test in self for found in test.findings]
        return pd.DataFrame(rows, columns=["test", *Finding._fields]).astype({"step": "Int64"})

    def plot(self) -> "Figure":
        """Plot the clearest departures of each test that was made, with two standard errors."""
        from matplotlib.figure import Figure

        made = [test for test in self if test.findings]
        heights = [min(len(test.findings), _MOST_PLOTTED) + 1 for test in made]
        inches = 0.8 + 0.7 * len(made) + 0.24 * sum(heights)
        figure = Figure(figsize=(10, inches), layout="constrained")
        title = "Departures from equilibrium play (red: significant after correction)"
        figure.suptitle(title if made else "The log allows no test of equilibrium play")
        panels = figure.subplots(len(made), height_ratios=heights, squeeze=False) if made else ()
        for (axes,), test in zip(panels, made, strict=True):
            shown, pays = test.findings[:_MOST_PLOTTED], test is self.equal_payoffs
            unit = "payoff beyond the other actions" if pays else "rise in probability"
            axes.set_title(test.name.capitalize(), fontsize=10)
            for row, found in enumerate(shown):
                colour = "C3" if found.p_value <= test.level else "grey"
                axes.errorbar(found.effect, row, xerr=2 * found.error, fmt="o", color=colour)
            names = [printable(f"{found.what}, {found.place}", 80) for found in shown]
            axes.set_yticks(range(len(shown)), names, fontsize=8, parse_math=False, usetex=False)
            axes.axvline(0, color="black", linewidth=0.8)
            axes.set(xlabel=unit, ylim=(len(shown) - 0.5, -0.5))
        return figure

    def __str__(self) -> str:
        verdict = "The log shows no clear departure from equilibrium play. That is not a proof."
        if self.rejected:
            verdict = "The log departs from equilibrium play."
        elif not any(test.findings for test in self):
            verdict = "The log allows no test of equilibrium play."
        return "\n- ".join([verdict, *map(str, self)])

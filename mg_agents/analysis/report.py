"""The HTML report, which puts the whole analysis of a log on one page."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import ROUND_FLOOR, Context
from importlib.metadata import version
from typing import Any

import pandas as pd

from mg_agents.algorithms.offline.learner import OfflineLearner
from mg_agents.algorithms.offline.posterior import PosteriorMinimax
from mg_agents.analysis.briefing import ADVICE_HEADER, Briefing, advice_cells, answer, unsettled
from mg_agents.analysis.cautions import cautions
from mg_agents.analysis.certificate import Certificate
from mg_agents.analysis.coverage import Coverage, coverage
from mg_agents.analysis.equilibrium import equilibrium_tests
from mg_agents.analysis.exploitation import Exploitation, exploit
from mg_agents.analysis.interval import checked_level
from mg_agents.analysis.page import render_page
from mg_agents.analysis.payoffs import payoffs
from mg_agents.analysis.relevance import Comparison
from mg_agents.confidence.facts import NoCertificate
from mg_envs._support.arrays import Seed
from mg_envs._support.checks import nonnegative
from mg_envs._support.storage import PAGES, PathLike, chosen_format, replacing
from mg_envs._support.text import counted, printable
from mg_envs.data.counts import Counts, Data
from mg_envs.logs.description import describe_log
from mg_envs.logs.survey import survey
from mg_envs.policies import Player, other
from mg_envs.spec.knowledge import Described, Knowledge
from mg_envs.spec.players import sign_of

_MOST_LINES = 400


@dataclass(frozen=True, eq=False)
class LogReport:
    """The report for one player. `write_report` describes most of the fields.

    Attributes:
        certificate: the certificate that came with the policies. Without one, `coverage` is called.
        certifying: the options of `certify`.
        rephrase: applied to messages that name Python arguments, to turn those into flags.
    """

    briefing: Briefing
    player: Player = "max"
    risk: float | None = None
    units: str | None = None
    comparison: Comparison | str | None = None
    certificate: Certificate | None = None
    certifying: Mapping[str, Any] = field(default_factory=dict)
    rephrase: Callable[[str], str] = str

    def save(self, path: PathLike) -> None:
        """Write the page, atomically."""
        chosen_format(path, PAGES)
        page = self.render()
        with replacing(path) as scratch:
            scratch.write_text(page, encoding="utf-8")

    def render(self) -> str:
        """Return the page."""
        own = self.briefing
        known, counts, estimated = own.known, own.counts, not isinstance(own.estimate, str)
        advice = own.advice(_MOST_LINES) if estimated else None
        exploitation = answer(self._exploitation)
        thin: Coverage | str | None = None
        try:
            if self.certificate is None:
                thin = coverage(known, counts, own.policies, **self.certifying)
        except NoCertificate as reason:
            thin = str(reason)
        return render_page(
            "analysis/report.html",
            briefing=own,
            cautions=cautions(counts.transitions),
            player=self.player,
            opponent=other(self.player),
            units=self._units(),
            opening=list(self._opening(exploitation, getattr(thin, "certificate", None))),
            advice=None if advice is None else [ADVICE_HEADER, *advice_cells(advice)],
            shown_states=0 if advice is None else advice["state"].nunique(),
            unsettled="" if advice is None else unsettled(advice[advice["player"] == self.player]),
            payoffs=answer(lambda: payoffs(known, counts)),
            exploitation=exploitation,
            reply=[] if isinstance(exploitation, str) else list(self._reply(exploitation)),
            tests=answer(lambda: equilibrium_tests(known, own.rows, 1 - own.level)),
            usual_risk=self.risk is None and not isinstance(own.gain, str),
            certificate=self.certificate or getattr(thin, "certificate", thin),
            thin=None if isinstance(thin, str) else thin,
            survey=survey(counts),
            comparison=self.comparison,
            setting=describe_log(known, counts.transitions, own.pool),
            said=lambda text: printable(self.rephrase(str(text))),
            printable=printable,
            version=version("markov-games"),
        )

    def _units(self) -> str:
        known, columns = self.briefing.known, self.briefing.counts.provenance.get("columns", {})
        header = columns.get("reward", "reward")
        units = self.units or f"units of {header}"
        span = "play" if known.horizon == 1 else "episode"
        span += f" of up to {known.horizon:,} moves" if (known.horizon or 0) > 1 else ""
        return f"{units} per {span}" + f", discounted by {known.discount:g}" * (known.discount < 1)

    def _opening(self, bolder: Exploitation | str, certified: Certificate | None) -> Iterator[str]:
        """Yield the advice for the main state, and the gain, in plain words."""
        own, units = self.briefing, self._units()
        name = own.names[self.player]
        if not isinstance(own.estimate, str):
            table = own.advice(1)
            where = f"In state “{table['state'].iloc[0]}”, " if len(own.places) > 1 else ""
            yield _recommendation(table[table["player"] == self.player], where, name)
            secures = own.estimate.secures if self.player == "max" else -own.estimate.concedes
            yield (
                f"Against an opponent who knows this strategy and plays as well as possible, "
                f"{name} can expect {secures} {units}."
            )
        if (certificate := self.certificate or certified) is not None:
            bound = certificate.lower if self.player == "max" else -certificate.upper
            floor = Context(3, ROUND_FLOOR).create_decimal(bound + 0.0)
            yield (
                f"With {100 * (1 - certificate.delta):.10g}% confidence, and under the conditions "
                f"below, {name} is guaranteed at least {floor:f} {units} on average."
            )
        if not isinstance(own.gain, str):
            side = own.gain[self.player]
            yield f"Today {name} earns {side.earns_now} {units}. {side.verdict}"
            if side.against_current.high < 0 and not isinstance(bolder, str):
                yield (
                    f"That is the price of safety. If the opponent keeps to its habits, a bolder "
                    f"strategy earns about {sign_of(self.player) * bolder.earns:.3g} {units}, and "
                    f"{sign_of(self.player) * bolder.worst_case:.3g} if it finds the best reply."
                )

    def _exploitation(self) -> Exploitation:
        own, risk = self.briefing, self.risk
        if risk is None:
            if isinstance(own.estimate, str):
                raise ValueError("This needs a limit on the risk. Give one with risk=.")
            value = own.estimate.value
            risk = value.high - value.low
            if not isinstance(own.gain, str):
                risk = sign_of(self.player) * value.point - own.gain[self.player].secures_now.point
            risk = float(f"{max(risk, 0.0):.2g}")
        return exploit(own.known, own.rows, self.player, risk, own.seed)

    def _reply(self, found: Exploitation) -> Iterator[tuple[object, ...]]:
        yield "state", "action", "play", "rows"
        yield from self.briefing.play(found.policy, self.player, _MOST_LINES)


def _recommendation(advice: pd.DataFrame, where: str, name: str) -> str:
    main = advice.sort_values("probability", ascending=False, kind="stable")
    main = main[main["probability"] >= 0.005][:4]

    def listing(form: str) -> str:
        *rest, last = (form.format(row) for row in main.itertuples())
        return f"{', '.join(rest)} and {last}" if rest else last

    rows = counted(int(advice["state_rows"].iloc[0]), "row")
    best = "the best share" + "s" * (len(main) > 1)
    allows = f"{best} could be {listing('{0.low:.0%} to {0.high:.0%}')}"
    if (main["high"] - main["low"]).max() < 0.01:
        allows = f"{best} cannot be more than one percentage point from that advice"
    others = ", among other actions" * bool(main["probability"].sum() < 0.98)
    notes = "; ".join(filter(None, dict.fromkeys(main["note"])))
    warning = f" Treat this advice with care ({notes})." * bool(notes)
    return (
        f"{where}{name if where else name[0].upper() + name[1:]} should play "
        f"{listing('“{0.action}” {0.probability:.0%}')} of the time{others}. Today it does so "
        f"{listing('{0.current:.0%}')} of the time. Going by {rows}, {allows}.{warning}"
    )


def write_report(
    path: PathLike,
    env: Described,
    dataset: Data,
    learner: OfflineLearner | None = None,
    *,
    player: Player = "max",
    risk: float | None = None,
    units: str | None = None,
    comparison: Comparison | None = None,
    level: float = 0.95,
    seed: Seed = 0,
    **certifying: Any,
) -> None:
    """Fit a strategy to `dataset`, and save the whole analysis as one self-contained HTML page.

    Args:
        path: the .html file to write.
        env, dataset, level, seed: as for `estimate`.
        learner: the offline learner, which is `PosteriorMinimax` by default.
        player: the side that the reader is on.
        risk: the risk for `exploit`. By default it is the risk of the player's current play.
        units: the units of a reward, such as "goals". By default they are its column's header.
        comparison: a result of `compare_columns` to include.
        certifying: the options of `certify`, such as `delta`.
    """
    known, counts, player = Knowledge.of(env), Counts.of(dataset), other(other(player))
    risk = None if risk is None else nonnegative("risk", risk)
    learner = PosteriorMinimax(known, 0) if learner is None else learner
    policies = learner.fit(counts).policies
    briefing = Briefing(known, dataset, counts, policies, learner, True, checked_level(level), seed)
    LogReport(briefing, player, risk, units, comparison, certifying=certifying).save(path)

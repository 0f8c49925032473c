from html.parser import HTMLParser

import numpy as np
import pytest

from mg_agents.cli import main
from mg_agents.experiments import report
from mg_agents.experiments.claims import neural, online_rate
from mg_agents.experiments.claims.verdicts import (
    Claim,
    Section,
    Verdict,
    at_least,
    at_most,
    below,
    never,
)
from mg_agents.experiments.estimates import SeedEstimate
from mg_agents.experiments.report import render
from mg_agents.experiments.results import Results

HOSTILE = '<script>alert("x")</script><img src=x onerror=y> & </td>'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text.append(data)


def shrink(monkeypatch, groups):
    """Keep every experiment of the quick report, with two seeds and fewer episodes."""

    def smaller(sweeps):
        for sweep in sweeps:
            sweep.seeds = sweep.seeds[:2]
            if not sweep.agents[0].offline:
                sweep.episodes = [size // 10 for size in sweep.episodes]
        return sweeps

    for group in groups.values():
        monkeypatch.setattr(group, "sweeps", lambda quick, make=group.sweeps: smaller(make(quick)))
    monkeypatch.setattr(report, "GROUPS", groups)


def test_the_command_writes_one_self_contained_page(tmp_path, monkeypatch, capsys):
    shrink(monkeypatch, report.GROUPS)
    assert main(["reproduce", "--quick", "--out", str(tmp_path), "--workers", "1"]) == 0
    page = Page((tmp_path / "report-quick.html").read_text(encoding="utf-8"))
    addresses = [a[key] for _, a in page.tags for key in ("src", "href") if key in a]
    assert sum(address.startswith("data:image/svg") for address in addresses) == len(report.GROUPS)
    assert all(address.startswith(("data:", "#")) for address in addresses)
    # These are theorems with no constant in them, so they hold at any size.
    printed = capsys.readouterr().out
    for claim in ("The gap stays under 4β RU", "If the data covers only the equilibrium"):
        assert f"shows          {claim}" in printed
    assert "shows          upper − lower still bounds the gap" in printed
    assert "does not show  It does so if ι is ignored" in printed
    assert "does not show  PMVI learns with the paper radius" in printed


def test_without_torch_the_report_says_what_it_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(neural, "find_spec", lambda name: None)
    shrink(monkeypatch, {name: report.GROUPS[name] for name in ("online_scaling", "neural")})
    made = report.reproduce(tmp_path, quick=True, workers=1)
    assert [len(section.claims) for section in made.sections.values()] == [2, 0]
    assert all(section.findings is section.claims for section in made.sections.values())
    assert report.reproduce(tmp_path, quick=True, workers=1).path == made.path
    assert "Left out: NeuralCCE-VTR needs torch" in made.path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("power", "noise", "verdict"),
    [(0.45, 0.01, Verdict.SHOWS), (0.6, 0.2, Verdict.UNCLEAR), (0.9, 0.01, Verdict.FAILS)],
)
def test_a_verdict_follows_the_figures(power, noise, verdict):
    rng = np.random.default_rng(0)
    results = Results.from_rows(
        {"game": "G", "episodes": size, "seed": seed, "gap": 1.0, "uniform_gap": 1.0, "gain": 1.0}
        | {"no_data_gap": 0.5}
        | {"regret": size**power * rng.lognormal(0, noise), "own_bound": 2.0, "violations": seed}
        for size in (10, 100, 1000)
        for seed in range(6)
    )
    rate, _, chosen, bound = online_rate.section(results).claims
    assert (rate.verdict, chosen.verdict, bound.verdict) == (verdict, Verdict.FAILS, Verdict.FAILS)
    assert bound.checks[0].figure == "15 of 6,000"


def test_a_users_own_page_is_not_replaced(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(ValueError, match="not an earlier report"):
        report.reproduce(tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"


def test_only_a_whole_interval_decides():
    estimate, nothing = SeedEstimate(2, 1, 3), SeedEstimate(np.nan, np.nan, np.nan)
    shows, unclear, fails = Verdict
    assert [at_most("", estimate, x).verdict for x in (3, 2.5, 0.9)] == [shows, unclear, fails]
    assert [at_least("", estimate, x).verdict for x in (1, 1.5, 3.1)] == [shows, unclear, fails]
    assert [below("", estimate, x).verdict for x in (3.1, 3, 1)] == [shows, unclear, fails]
    assert {rule("", nothing, 0).verdict for rule in (at_most, at_least, below)} == {unclear}
    assert Claim("", "", [never("", 0, 1), below("", estimate, 2)]).verdict == unclear


def test_labels_and_errors_stay_text_in_the_page(monkeypatch):
    row = {"sweep": "neural/0", "agent": HOSTILE, "game": HOSTILE, "error": HOSTILE, "key": "k"}
    results = Results.from_rows([row])
    monkeypatch.setattr(report, "GROUPS", {"neural": neural})
    failed = render(report.judge(results), results, quick=True)
    section = Section(HOSTILE, [Claim(HOSTILE, HOSTILE, [never(HOSTILE, 0, 1)])])
    for html, times in ((failed, 3), (render({HOSTILE: section}, results, quick=False), 6)):
        page = Page(html)
        assert not {"script", "img"} & {tag for tag, _ in page.tags}
        assert "".join(page.text).count(HOSTILE) == times
    assert "Left out, because 1 of its runs failed" in failed

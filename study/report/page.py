"""report.html: one file, with no script and nothing to fetch."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from study.console import say
from study.evidence.advice import advise
from study.evidence.findings import Findings
from study.evidence.importance import importances
from study.folder.layout import Folder, write_whole
from study.folder.ledger import Metrics
from study.report import figures, wording
from study.report.conclusion import conclusion, optimism
from study.report.maps import maps
from study.search.standing import Standing
from study.views.terminal import HEADINGS, clock, state_of, troubles
from trainables.data.corpus import counted
from trainables.training.recipe import SETTINGS


def report_again(path: Path) -> None:
    folder = Folder(path)
    write_report(folder, live=folder.in_use() and not folder.ablating.exists())
    say(f"Wrote {path / folder.report.name}.")


def write_report(folder: Folder, live: bool) -> Findings:
    findings = Findings(folder, live)
    standing, curves = findings.standing, figures.Curves(findings.standing.rows)
    page = _templates(standing).get_template("report.html")
    html = page.render(
        findings=findings,
        standing=standing,
        study=findings.study,
        conclusion=conclusion(findings),
        advice=advise(findings),
        troubles=troubles(standing.trials),
        maps=maps(standing.completed),
        curves=curves,
        lengths=findings.profiles and figures.lengths(findings.profiles),
        importances=importances(findings.space, standing.trials, standing.facts.objective),
    )
    write_whole(folder.report, html.encode(errors="replace"))
    return findings


def _templates(standing: Standing) -> Environment:
    templates = Environment(
        loader=PackageLoader("study.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = standing.short, clock, wording.signed, wording.interval, wording.chance, counted
    templates.filters |= {each.__name__: each for each in filters}
    templates.globals |= {"optimism": optimism, "state_of": state_of, "breakdowns": _breakdowns, "HEADINGS": HEADINGS}
    templates.globals["MEANINGS"] = {name: field.metadata["rule"].meaning for name, field in SETTINGS.items()}
    return templates


def _breakdowns(scores: Metrics) -> dict[str, list[str]]:
    """The values of each group."""
    groups: dict[str, list[str]] = {}
    for _, group, value in (name.split("/", 2) for name in scores if name.startswith("count/")):
        groups.setdefault(group, []).append(value)
    return groups

"""The study at one moment, as every view shows it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from study.folder.ledger import Facts, Ledger, Metrics, Trial
from study.search.ranking import Row, rank
from trainables.settings import Value


@dataclass(frozen=True)
class Standing:
    facts: Facts
    trials: list[Trial]
    rows: list[Row]  # best first
    live: bool  # whether a run is at work on it

    @classmethod
    def of(cls, ledger: Ledger, live: bool) -> Self:
        facts, trials = ledger.facts, list(ledger.trials)
        return cls(facts, trials, rank(trials, facts.objective), live)

    @property
    def winner(self) -> Row | None:
        return self.rows[0] if self.rows and self.rows[0].eligible else None

    @property
    def best_trained(self) -> Row | None:
        return next((row for row in self.rows if row.eligible and not row.trial.untrained), None)

    @property
    def completed(self) -> list[Row]:
        """The rows that were trained to the end."""
        return [row for row in self.rows if row.trial.status == "completed" and not row.trial.untrained]

    @property
    def best_untrained(self) -> Row | None:
        return next((row for row in self.rows if row.eligible and row.trial.untrained), None)

    @property
    def fruitless(self) -> bool:
        """Nothing could be trained, although an untrained row may have been scored."""
        trained = [row for row in self.rows if not row.trial.untrained] or self.rows
        return not any(row.eligible for row in trained)

    @property
    def ended(self) -> int:
        return sum(trial.status != "running" for trial in self.trials)

    @property
    def state(self) -> str:
        return "running" if self.live else "finished" if self.ended >= self.facts.planned else "paused"

    @property
    def progress(self) -> float:
        """From 0 to 1. Untrained trials take next to no time, so they do not count."""
        trained = [trial for trial in self.trials if not trial.untrained]
        done = sum(trial.progress if trial.status == "running" else 1 for trial in trained)
        planned = self.facts.planned - (len(self.trials) - len(trained))
        return min(done / planned, 1) if planned > 0 else self.ended / max(len(self.trials), 1)

    def status(self, trial: Trial) -> tuple[str, str]:
        """With its reason. Nothing runs once the run has ended."""
        if trial.status == "running" and not self.live:
            return "stopped", "the run ended first; running the study again resumes it"
        return trial.status, trial.reason

    def test_scores(self, row: Row) -> Metrics:
        return self.facts.test_scores.get(row.model_key, {})

    def name(self, row: Row) -> str:
        """By the settings that vary."""
        shown = {name: row.settings[name] for name in self.facts.varying if name in row.settings}
        parts = [f"{name}=" * (name != "model") + self.short(value) for name, value in shown.items()]
        return " ".join(["untrained"] * row.trial.untrained + parts) or self.short(row.settings["model"])

    def short(self, value: object) -> str:
        return short(value, self._paths)

    @cached_property
    def _paths(self) -> set[Value]:
        return {trial.settings.get(name, "") for trial in self.trials for name in ("model", "embeddings")}


def short(value: object, among: Iterable[object] = ()) -> str:
    """A number to three digits. A model without its owner or folders, unless it takes those to tell it from others."""
    if isinstance(value, float):
        return f"{value:.3g}"
    own, *others = (str(each).rstrip("/").split("/") for each in (value, *among))
    least = 2 if own[-1].partition(".")[0] in ("best", "model", "vectors") else 1
    telling = (n for n in range(least, len(own)) if all(each == own or each[-n:] != own[-n:] for each in others))
    return "/".join(own[-next(telling, len(own)) :])

"""Asynchronous successive halving (Li et al., 2020), fair to curricula, shared starts and seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from search_spaces.schema import Search
from study.folder.ledger import Evaluation, Trial
from study.search.objective import best_merit

_CLEAR_OF_ABSTAINING = 2.0  # points


@dataclass(frozen=True)
class _Entry:
    merit: float
    sampling: object
    pacing: bool
    passed: bool

    def meets(self, other: "_Entry") -> bool:
        """A curriculum scores low while it holds back hard questions, so it then meets only its own kind."""
        return self.sampling == other.sampling or not (self.pacing or other.pacing)


class Asha:
    def __init__(self, search: Search, trials: Sequence[Trial]) -> None:
        """Rebuilds the rungs from the trials so far."""
        self._search = search
        self._rungs: dict[int, dict[str, _Entry]] = {}
        number = search.grace
        while search.stops_early and number < search.evaluations:
            self._rungs[number] = {}
            number *= search.reduction
        for trial in trials:
            for evaluation in filter(lambda each: self._at_rung(trial, each), trial.evaluations):
                passed = not (trial.status == "stopped" and evaluation is trial.evaluations[-1])
                entry = self._entry(trial, evaluation, passed)
                self._rungs[evaluation.number].setdefault(trial.course.contender(evaluation.step), entry)

    def passes(self, trial: Trial, evaluation: Evaluation) -> bool:
        """Trials that share a state, or differ only in seed, enter a rung once: the first decides for all."""
        if not self._at_rung(trial, evaluation):
            return True
        rung, contender = self._rungs[evaluation.number], trial.course.contender(evaluation.step)
        if contender not in rung:
            entry = self._entry(trial, evaluation, passed=True)
            if rivals := [each.merit for each in rung.values() if each.meets(entry) and np.isfinite(each.merit)]:
                cutoff = float(np.quantile(rivals, 1 - 1 / self._search.reduction))
                if entry.merit < cutoff and self._tells_apart(cutoff, evaluation):
                    entry = self._entry(trial, evaluation, passed=False)
            rung[contender] = entry
        return rung[contender].passed

    def _at_rung(self, trial: Trial, evaluation: Evaluation) -> bool:
        return evaluation.number in self._rungs and evaluation.step < trial.course.steps

    def _entry(self, trial: Trial, evaluation: Evaluation, passed: bool) -> _Entry:
        merit = best_merit(self._search.objective, evaluation)
        return _Entry(merit, trial.settings["sampling"], evaluation.step <= trial.course.paced, passed)

    def _tells_apart(self, cutoff: float, evaluation: Evaluation) -> bool:
        """A rung is too early while its cutoff is about what always abstaining would score."""
        counts = evaluation.scores[0]
        if self._search.objective not in ("em", "f1") or "count/answerable/no" not in counts:
            return True
        return cutoff > 100 * counts["count/answerable/no"] / counts["count"] + _CLEAR_OF_ABSTAINING

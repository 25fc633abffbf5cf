"""Asynchronous successive halving (Li et al., 2020), fair to curricula, shared starts and seeds.

Plain ASHA lets the first arrivals pass for want of rivals. Here they wait, until their place is sure.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from search_spaces.schema import Search
from study.folder.ledger import Evaluation, Trial
from study.search.objective import best_merit

FIELD = 16  # trials that the first rung waits for; a later rung waits for those of them that pass
_CLEAR_OF_ABSTAINING = 2.0  # points


@dataclass
class _Entry:
    merit: float
    sampling: object
    pacing: bool
    too_early: float  # the merit up to which the rung tells nothing
    passed: bool | None = None

    def meets(self, other: "_Entry") -> bool:
        """A curriculum scores low while it holds back hard questions, so it then meets only its own kind."""
        return self.sampling == other.sampling or not (self.pacing or other.pacing)


class Asha:
    def __init__(self, search: Search, seeds: int, trials: Sequence[Trial]) -> None:
        """Rebuilds the rungs from the trials so far."""
        self._search = search
        self._rungs: dict[int, dict[str, _Entry]] = {}
        self._fields: dict[int, int] = {}
        number, field = search.grace, FIELD // seeds
        while search.stops_early and number < search.evaluations:
            self._rungs[number], self._fields[number] = {}, field
            number, field = number * search.reduction, field // search.reduction
        arrivals = [(trial, evaluation) for trial in trials for evaluation in trial.evaluations]
        for trial, evaluation in sorted(arrivals, key=lambda each: each[1].time):
            if entry := self._enter(trial, evaluation):
                went_no_further = evaluation is trial.evaluations[-1]
                if entry.passed is None and not (went_no_further and trial.held):
                    entry.passed = not (went_no_further and trial.status == "stopped")

    def may_hold_at(self, number: int) -> bool:
        return number in self._rungs and len(self._rungs[number]) < self._fields[number]

    def has_cleared(self, trial: Trial) -> bool:
        """Whether no rung can stop it any more."""
        judged = trial.status == "completed" or (trial.status == "running" and not trial.held)
        return judged and trial.evaluations_made >= max(self._rungs, default=1)

    def standing(self, trial: Trial) -> tuple[int, float]:
        """The last rung that it has reached, and its merit there."""
        at_rungs = (each for each in trial.evaluations if each.number in self._rungs)
        return max(((each.number, best_merit(self._search.objective, each)) for each in at_rungs), default=(0, 0))

    def finalists(self, trials: Sequence[Trial]) -> list[Trial]:
        """Best first."""
        return sorted(filter(self.has_cleared, trials), key=self.standing, reverse=True)

    def verdict(self, trial: Trial, coming: float) -> bool | None:
        """Whether it passes at its last evaluation; None while that turns on the trials that are `coming` there.

        Trials that share a state, or differ only in seed, enter a rung once: the first decides for all.
        """
        evaluation = trial.evaluations[-1]
        if not (entry := self._enter(trial, evaluation)):
            return True
        if entry.passed is None:
            rung = self._rungs[evaluation.number].values()
            rivals = [each.merit for each in rung if each.meets(entry) and math.isfinite(each.merit)]
            missing = int(max(min(self._fields[evaluation.number] - len(rung), coming), 0))
            at_best = self._passes(entry, rivals + [-math.inf] * missing)
            at_worst = self._passes(entry, rivals + [math.inf] * missing)
            entry.passed = at_best if at_best == at_worst else None
        return entry.passed

    def _passes(self, entry: _Entry, merits: list[float]) -> bool:
        seats = max(len(merits) // self._search.reduction, 1)
        cutoff = sorted(merits, reverse=True)[seats - 1] if merits else -math.inf
        return entry.merit >= cutoff or cutoff <= entry.too_early

    def _enter(self, trial: Trial, evaluation: Evaluation) -> _Entry | None:
        if evaluation.number not in self._rungs or evaluation.step == trial.course.steps:
            return None
        merit, pacing = best_merit(self._search.objective, evaluation), evaluation.step <= trial.course.paced
        entry = _Entry(merit, trial.settings["sampling"], pacing, self._of_abstaining(evaluation))
        return self._rungs[evaluation.number].setdefault(trial.course.contender(evaluation.step), entry)

    def _of_abstaining(self, evaluation: Evaluation) -> float:
        """A little over what always abstaining would score."""
        counts = evaluation.scores[0]
        if self._search.objective not in ("em", "f1") or "count/answerable/no" not in counts:
            return -math.inf
        return 100 * counts["count/answerable/no"] / counts["count"] + _CLEAR_OF_ABSTAINING

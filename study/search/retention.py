"""What the store keeps, so that disk use is bounded for the whole study."""

import math
from collections.abc import Iterable, Sequence

from study.folder.ledger import Trial
from study.folder.store import PREDICTIONS, STATE, WEIGHTS, item
from study.search.ranking import Row
from trainables.training.course import step_of


def furthest_state(trial: Trial, stored: Iterable[str], limit: float = math.inf) -> str | None:
    """The stored state that is furthest along the trial's own course."""
    states = {name: step_of(name) for name in stored if name.endswith(STATE)}
    own = [name for name, step in states.items() if step <= limit and name == item(trial.course.key(step), STATE)]
    return max(own, key=states.__getitem__, default=None)


def results_to_keep(rows: Sequence[Row], keep: int) -> tuple[set[str], float]:
    """Every row's predictions and the best trials' weights; and the merit that weights now need to be kept.

    A configuration's rank is settled only when all its seeds have ended, so until then it takes nobody's place.
    """
    unsettled = {row.trial.configuration for row in rows if row.trial.status == "running"}
    leaders: dict[int, float] = {}
    for row in rows:
        if (
            row.eligible
            and row.trial.configuration not in unsettled
            and not row.trial.untrained
            and len(leaders) < keep
        ):
            leaders.setdefault(row.trial.number, row.merit)
    names = set()
    for row in rows:
        if row.best:
            trial = row.trial
            names |= {item(trial.scored_as(each.step), PREDICTIONS) for each in (row.best, trial.evaluations[-1])}
            if trial.number in leaders or trial.configuration in unsettled:
                names.add(item(trial.course.key(row.best.step), WEIGHTS))
    return names, min(leaders.values()) if len(leaders) == keep else -math.inf

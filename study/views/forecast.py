"""What the rest of a study will cost, from the steps timed so far."""

from dataclasses import dataclass
from statistics import fmean

from study.search.standing import Standing


@dataclass(frozen=True)
class Forecast:
    seconds: float
    gpu_hours: float


def forecast(standing: Standing) -> Forecast | None:
    """None before the first timed step. Until some trial ends, it assumes that none is stopped early or shares."""
    trials, facts = [trial for trial in standing.trials if not trial.untrained], standing.facts
    timed = [trial for trial in trials if trial.trained_steps]
    unfinished = [trial for trial in trials if trial.status == "running"]
    unproposed = max(facts.planned - len(standing.trials), 0)
    if not timed or not (unfinished or unproposed):
        return None

    whole = {trial.number: trial.seconds / trial.trained_steps * trial.course.steps for trial in timed}
    usual = fmean(whole.values())
    ended = [trial for trial in trials if trial.status in ("completed", "stopped")]
    share_trained = fmean(trial.trained_steps / trial.course.steps for trial in ended) if ended else 1
    left = [whole.get(trial.number, usual) * (1 - trial.progress) for trial in unfinished]
    work = sum(left) + unproposed * usual * share_trained
    return Forecast(max([work / facts.slots, *left]), work * facts.gpus_per_trial / 3600)

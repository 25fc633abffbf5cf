"""The real planner and ledger, driven by made-up learning curves instead of training."""

from search_spaces.schema import Study
from search_spaces.space import Space
from study.folder.ledger import Evaluation, Ledger, Trial
from study.folder.store import LOGITS, STATE, WEIGHTS, item
from study.search.jobs import Report
from study.search.planner import Planner
from study.search.ranking import rank
from trainables.training.course import step_of
from trainables.training.recipe import chart, effective

STEPS = 8


def resolve(configuration):
    usual = {"dropout": 0.1, "window": 64, "overlap": 8, "learning_rate": 1e-4, "batch_size": 1, "epochs": 1.0}
    seeded = [effective(usual | configuration.settings | {"seed": seed}) for seed in configuration.seeds]
    return [Trial(each, configuration.decodings, chart(each, STEPS, "data")) for each in seeded]


class Simulation:
    """A new one on the same folder and `store` is a resume. `curve(settings, step)` gives F1, scores or a status."""

    def __init__(self, folder, space, curve=lambda settings, step: step, store=None, keep=8, **search):
        search = {"method": "grid", "evaluations": 4, "grace": 1} | search
        self.study = Study(
            name="simulated", data={"train": "-"}, space={"model": "m"} | space, search=search, storage={"keep": keep}
        )
        self.ledger, self.store, self._curve = Ledger(folder / "ledger.db"), set() if store is None else store, curve
        self.planner = Planner(self.study, Space(self.study.space), resolve, self.ledger, self.store)
        self.jobs, self.steps_trained, self.most_stored = {}, 0, 0

    @property
    def trials(self):
        return self.ledger.trials

    @property
    def rows(self):
        return rank(self.trials, self.study.search.objective)

    def statuses(self):
        return [trial.status for trial in self.trials]

    def run(self, slots=1, until=lambda: False):
        while not until():
            while len(self.jobs) < slots and (job := self.planner.next_job()):
                assert job.start is None or job.start in self.store
                self.jobs[job.trial.number] = job, step_of(job.start) if job.start else 0
            if not self.jobs:
                break
            for number in list(self.jobs):
                self._stretch(*self.jobs.pop(number))
        self.store.difference_update(self.planner.tidy()[0])
        return self

    def _stretch(self, job, first):
        trial, course = job.trial, job.trial.course
        due = list(job.evaluations)[len(self.trials[trial.number].evaluations)]
        step = first if first == due else min(each for each in (*job.evaluations, *job.forks) if each > first)
        self.steps_trained += step - first
        stored, evaluation = [item(course.key(step), STATE)] * (step in job.forks), None
        outcome = self._curve(trial.settings, step)
        if isinstance(outcome, str):
            report = Report(step, step - first, 1, [], status=outcome, reason="made up")
        else:
            if step == due:
                scores = {"em": 0, "count": 100, "end_before_start": 0}
                scores |= outcome if isinstance(outcome, dict) else {"f1": outcome}
                rows = len(trial.decodings)
                evaluation = Evaluation(
                    job.evaluations[step], step, step, step, {"loss": 1}, [scores] * rows, [None] * rows
                )
                stored += [item(course.key(step), WEIGHTS), item(course.key(step), LOGITS)]
            report = Report(step, step - first, 1, stored, evaluation)
        self.store.update(report.stored)
        if self.planner.report(trial.number, report):
            self.jobs[trial.number] = job, step
        self.store.difference_update(self.planner.tidy()[0])
        self.most_stored = max(self.most_stored, sum(not name.endswith(LOGITS) for name in self.store))

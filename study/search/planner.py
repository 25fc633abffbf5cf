"""The one place that decides what to try, what to stop, who waits for a shared start and what is kept."""

from collections import Counter
from dataclasses import replace

from search_spaces.schema import Study, seconds_in
from search_spaces.space import Space
from study.folder.ledger import Evaluation, Ledger, Trial
from study.folder.store import STATE, item
from study.search.asha import Asha
from study.search.jobs import Advice, Job, Report
from study.search.proposals import Proposer, Resolve
from study.search.ranking import rank
from study.search.retention import furthest_state, results_to_keep
from trainables.settings import pick
from trainables.training.course import step_of
from trainables.training.reinforcement import Blend

_ATTEMPTS = 3  # of a trial whose worker dies


class Planner:
    """Holds nothing that the ledger and the store's listing cannot rebuild, so a resume is just a new planner."""

    def __init__(self, study: Study, space: Space, resolve: Resolve, ledger: Ledger, stored: set[str]) -> None:
        self._study, self._space, self._ledger, self._stored = study, space, ledger, set(stored)
        for trial in ledger.trials:
            if trial.status == "failed":  # its cause may have been mended since
                ledger.update(replace(trial, status="running", reason=""))
        self._proposer = Proposer(space, study.search, resolve, ledger.trials)
        self._asha = Asha(study.search, ledger.trials)
        self._scored = {trial.scored_as(each.step): each for trial in ledger.trials for each in trial.evaluations}
        self._waiting = [trial.number for trial in ledger.trials if trial.status == "running"]
        self._jobs: dict[int, Job] = {}
        self._reached: dict[int, int] = {}  # each job's step, which is behind the trial's while it retrains a start
        self._deaths: Counter[int] = Counter()
        self.closing = False

    @property
    def busy(self) -> int:
        return len(self._jobs)

    def has_work(self) -> bool:
        """Whether a job is yet to start."""
        while not self.closing and not self._waiting and self._propose():
            pass
        return bool(self._waiting) and not self.closing

    def admit(self, trials: list[Trial]) -> None:
        for trial in self._ledger.add(trials):
            self._proposer.observe(trial)
            self._waiting.append(trial.number)
            self._inherit(trial)

    def next_job(self) -> Job | None:
        """None if nothing is left, or if all that is left waits for a start that a running job is training."""
        while self.has_work():
            trials = (self._ledger.trials[number] for number in self._waiting)
            if ready := next((trial for trial in trials if not self._should_wait(trial)), None):
                return self._start(ready)
            # TPE chooses better the later it is asked.
            if (self._study.search.method == "tpe" and len(self._waiting) > 2 * self.busy) or not self._propose():
                break
        return None

    def report(self, number: int, report: Report) -> bool:
        """Records a stretch of a job, and says whether the job goes on."""
        trial = self._ledger.trials[number]
        self._stored.update(report.stored)
        self._reached[number] = report.step
        trial = replace(
            trial,
            status=report.status,
            reason=report.reason,
            step=max(report.step, trial.evaluations[-1].step if trial.evaluations else 0),
            trained_steps=trial.trained_steps + report.trained_steps,
            seconds=trial.seconds + report.seconds,
        )
        self._save(trial := self._judge(trial, report.evaluation) if report.evaluation else trial)
        if report.evaluation:
            self._scored[trial.scored_as(report.step)] = report.evaluation
            for other in list(self._waiting):
                self._inherit(self._ledger.trials[other])
        if trial.status != "running" or report.paused:
            self._release(trial)
        return number in self._jobs

    def lose(self, number: int, reason: str) -> None:
        """The job's worker died. The trial goes on from its last stored state, unless that keeps happening."""
        self._deaths[number] += 1
        if self._deaths[number] >= _ATTEMPTS:
            self._save(replace(self._ledger.trials[number], status="failed", reason=reason))
        self._release(self._ledger.trials[number])

    def tidy(self) -> tuple[list[str], Advice]:
        """What the store can delete now, and the advice for the workers."""
        trials, keep = self._ledger.trials, self._study.storage.keep
        needed, bar = results_to_keep(rank(trials, self._study.search.objective), keep)
        states = [name for name in self._stored if name.endswith(STATE)]
        needed.update(job.start for job in self._jobs.values() if job.start)
        needed.update(furthest_state(t, states) or "" for t in trials if t.status in ("running", "failed"))
        if not self._proposer.spent:  # the latest starts may yet get a sibling
            for trial in trials[-max(keep, len(self._space.values("seed"))) :]:
                needed.update(item(trial.course.key(step), STATE) for step in self._forks(trial))
        unneeded = sorted(self._stored - needed)
        self._stored &= needed
        return unneeded, Advice(bar, self.closing)

    def _propose(self) -> bool:
        self.admit(proposed := self._proposer.propose())
        return bool(proposed)

    def _should_wait(self, trial: Trial) -> bool:
        return any(
            self._reached[number] < fork <= trial.course.steps_in_common(job.trial.course)
            and item(trial.course.key(fork), STATE) not in self._stored
            for number, job in self._jobs.items()
            for fork in job.forks
        )

    def _forks(self, trial: Trial) -> list[int]:
        course = trial.course
        siblings = [] if trial.untrained else self._space.siblings(trial.settings)
        forks = {min(course.fork, pick(Blend, each.settings).fork(course.steps)) for each in siblings}
        return sorted(forks - {0, course.steps})

    def _start(self, trial: Trial) -> Job:
        search, course = self._study.search, trial.course
        evaluations = course.evaluations(search.evaluations)
        start = furthest_state(trial, self._stored, limit=list(evaluations)[len(trial.evaluations)])
        forks = [step for step in self._forks(trial) if item(course.key(step), STATE) not in self._stored]
        job = Job(trial, start, forks, evaluations, search.objective, seconds_in(self._study.storage.save_every))
        self._waiting.remove(trial.number)
        self._jobs[trial.number] = job
        self._reached[trial.number] = step_of(start) if start else 0
        return job

    def _inherit(self, trial: Trial) -> None:
        """A waiting trial takes over the scores of the states that it shares, and so stops with their owner."""
        before = trial
        for step in list(trial.course.evaluations(self._study.search.evaluations))[len(trial.evaluations) :]:
            if trial.status != "running" or trial.scored_as(step) not in self._scored:
                break
            trial = self._judge(trial, self._scored[trial.scored_as(step)])
        if trial is not before:
            self._save(trial)
        if trial.status != "running":
            self._waiting.remove(trial.number)

    def _judge(self, trial: Trial, evaluation: Evaluation) -> Trial:
        trial = replace(trial, step=evaluation.step, evaluations=(*trial.evaluations, evaluation))
        if evaluation.step == trial.course.steps:
            return replace(trial, status="completed")
        if not self._asha.passes(trial, evaluation):
            reason = f"stopped by ASHA at evaluation {evaluation.number} of {self._study.search.evaluations}"
            return replace(trial, status="stopped", reason=reason)
        return trial

    def _save(self, trial: Trial) -> None:
        self._ledger.update(trial)
        self._proposer.observe(trial)

    def _release(self, trial: Trial) -> None:
        del self._jobs[trial.number], self._reached[trial.number]
        if trial.status == "running":
            self._waiting.insert(0, trial.number)
            self._inherit(trial)

"""What the planner and a worker tell each other."""

from dataclasses import dataclass

from study.folder.ledger import Evaluation, Status, Trial


@dataclass(frozen=True)
class Job:
    trial: Trial  # with the evaluations that are known, and need no repeating
    start: str | None  # the stored state to go on from
    forks: list[int]  # steps at which to store the state: for other trials, or to wait at a rung
    evaluations: dict[int, int]  # step to number
    objective: str
    save_every: float  # seconds


@dataclass(frozen=True)
class Advice:
    """The planner's latest word to all workers."""

    bar: float = float("-inf")  # the merit below which weights are not worth storing
    closing: bool = False  # the run is ending: store the state
    for_good: bool = False  # at a limit: a trial that has no score yet gets one now, or its work would show nowhere


@dataclass(frozen=True)
class Report:
    """Of one stretch of a job."""

    step: int
    trained_steps: int
    seconds: float
    stored: list[str]
    evaluation: Evaluation | None = None
    status: Status = "running"  # or diverged, or failed
    reason: str = ""
    trace: str = ""  # of the error that failed it, for the log on the head
    paused: bool = False  # the job ends here, and the trial does not
    store_fault: str = ""  # such as a full disk

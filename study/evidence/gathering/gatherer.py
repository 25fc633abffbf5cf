"""Fills the archive from the stored logits while the data is at hand. It does only what is not done yet."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace

import safetensors.numpy

from study.evidence.gathering.mistakes import mistakes
from study.evidence.gathering.profile import Profile
from study.evidence.tallies import Clusters, tally_name
from study.folder.archive import Archive
from study.folder.ledger import Evaluation, Trial
from study.folder.store import LOGITS_ON, Store, item
from study.inputs.splits import Splits
from study.inputs.workload import Workload
from study.search.ranking import Row
from trainables.answering.decoding import Decoder, Decoding, Spans
from trainables.scoring.scorer import Scorer
from trainables.settings import Settings, pick


def rebuildable(settings: Settings) -> bool:
    """The stored logits leave out spans that only a reward for length could choose."""
    return float(settings["length_penalty"]) >= 0


class Gatherer:
    def __init__(self, workload: Workload, store: Store, archive: Archive) -> None:
        self._workload = replace(workload, _windows={})  # its own, since it works on another thread
        self._store, self._archive = store, archive
        parts = {part: each for part, each in workload.questions.items() if part in LOGITS_ON}
        self._markers = {part: (Scorer(each), Clusters.of(each)) for part, each in parts.items()}

    def profile(self, splits: Splits) -> None:
        for part, questions in splits.parts.items():
            if questions and f"profile/{part}" not in self._archive:
                self._archive.add({f"profile/{part}": asdict(Profile.of(questions))})

    def tally(self, rows: Sequence[Row], given_up: Callable[[], bool]) -> None:
        """Each row's best evaluation, which is ranked, and the end of its training, which effects compare."""
        wanted: dict[tuple[int, int, str], list[tuple[Row, Evaluation]]] = {}
        for row in rows:
            for evaluation, part in self._occasions(row):
                if tally_name(part, row.model_at(evaluation)) not in self._archive:
                    wanted.setdefault((row.trial.number, evaluation.step, part), []).append((row, evaluation))
        for (_, step, part), alike in wanted.items():
            if not given_up() and (decoder := self._decoder(alike[0][0].trial, step, part)):
                scorer, clusters = self._markers[part]
                records: dict[str, object] = {}
                for row, evaluation in alike:
                    answers = _spans(decoder, row, evaluation).texts(self._workload.questions[part])
                    records |= clusters.tally(part, row.model_at(evaluation), scorer.marks(answers))
                self._archive.add(records)

    def review(self, row: Row) -> None:
        """On validation, so that reading the mistakes does not spend the test set."""
        name = f"mistakes/{row.model_key}"
        if not row.best or name in self._archive or not rebuildable(row.settings):
            return
        if decoder := self._decoder(row.trial, row.best.step, "validation"):
            spans = _spans(decoder, row, row.best).characters.tolist()
            self._archive.add({name: mistakes(self._workload.questions["validation"], spans)})

    def _occasions(self, row: Row) -> Iterator[tuple[Evaluation, str]]:
        if row.best and row.eligible and rebuildable(row.settings):
            last = row.trial.evaluations[-1]
            if row.trial.status == "completed":
                yield from ((last, part) for part in self._markers)
            if row.trial.status != "completed" or row.best is not last:
                yield row.best, "validation"

    def _decoder(self, trial: Trial, step: int, part: str) -> Decoder | None:
        if not (digest := self._store.get(item(trial.course.key(step), LOGITS_ON[part]))):
            return None
        return Decoder.from_digest(self._workload.windows(trial.settings, part), safetensors.numpy.load(digest))


def _spans(decoder: Decoder, row: Row, evaluation: Evaluation) -> Spans:
    return decoder.best(pick(Decoding, row.settings)).abstaining(evaluation.thresholds[row.index])

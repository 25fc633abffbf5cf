"""Brings the ledger in line with a study that is new or has grown."""

from dataclasses import replace

import safetensors.numpy

from search_spaces.domains import DECODING
from study.folder.ledger import Ledger, Trial
from study.folder.store import LOGITS, Store, item
from study.inputs.preparation import Preparation
from study.inputs.workload import Workload
from trainables.answering.decoding import Decoder, Decoding
from trainables.errors import InputError
from trainables.settings import Settings, pick
from trainables.training.recipe import effective


def extend(ledger: Ledger, prepared: Preparation, store: Store) -> None:
    """Adds the untrained trials, and gives every trial a row for each new decoding without training anything."""
    for trial in list(ledger.trials):  # a later release may have more settings, whose defaults these trials had
        settings = {name: value for name, value in effective(trial.settings).items() if name not in DECODING}
        if settings != trial.settings:
            ledger.update(replace(trial, settings=settings))
    untrained = {trial.identity: trial for trial in prepared.untrained()}
    known = {trial.identity for trial in ledger.trials}
    ledger.add([trial for identity, trial in untrained.items() if identity not in known])
    for trial in list(ledger.trials):
        if trial.untrained:
            wanted = untrained.get(trial.identity, trial).decodings
        else:
            wanted = prepared.decodings(prepared.file.space.locate(trial.settings)[0])
        if (grown := add_decodings(trial, wanted, prepared.workload, store)) is not trial:
            ledger.update(grown)


def add_decodings(trial: Trial, wanted: list[Settings], workload: Workload, store: Store) -> Trial:
    """With a row for each that it lacks, scored from the stored logits."""
    if not (added := [each for each in wanted if each not in trial.decodings]):
        return trial
    windows, validation, evaluations = workload.windows(trial.settings, "validation"), workload.validation(), []
    for each in trial.evaluations:
        if not (digest := store.get(name := item(trial.course.key(each.step), LOGITS))):
            raise InputError(f"store/{name} is lost, so trial {trial.number} cannot get new rows. Keep the old ones.")
        decoder = Decoder.from_digest(windows, safetensors.numpy.load(digest))
        outcomes = [validation.judge(decoder, pick(Decoding, decoding)) for decoding in added]
        scores = [*each.scores, *(outcome.metrics for outcome in outcomes)]
        thresholds = [*each.thresholds, *(outcome.threshold for outcome in outcomes)]
        evaluations.append(replace(each, scores=scores, thresholds=thresholds))
    return replace(trial, decodings=[*trial.decodings, *added], evaluations=tuple(evaluations))

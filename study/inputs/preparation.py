"""Resolves a study against its data and models, and refuses what cannot be trained before Ray starts."""

from collections.abc import Iterator
from functools import cache

from search_spaces.loading import StudyFile, blame
from search_spaces.space import Configuration
from study.folder.ledger import Trial
from study.folder.lock import Lock
from study.inputs.splits import load_splits
from study.inputs.workload import Workload
from study.search.objective import TRAINING_METRICS
from trainables.answering.decoding import Decoding
from trainables.data.questions import fingerprint
from trainables.data.tokens import Tokens, tokenise
from trainables.data.windows import Windowing
from trainables.errors import InputError, nearest
from trainables.hardware import Hardware
from trainables.readers.pretrained import Pretrained
from trainables.readers.transformer import TransformerReader, Tuning
from trainables.scoring.breakdowns import GROUPS
from trainables.scoring.scorer import Scorer
from trainables.settings import Settings, pick
from trainables.training.order import difficulties
from trainables.training.recipe import DEFAULTS, chart, effective, names_in


class Preparation:
    def __init__(self, file: StudyFile, lock: Lock | None) -> None:
        """With a `lock`, the models' revisions and the precision are those that the study began with."""
        self.file, study = file, file.study
        with blame(file.path):
            self.splits = splits = load_splits(study.data, file.base)
            parts = {"train": splits.train, "validation": splits.validation}
            self.fingerprints = {
                part: fingerprint(each) for part, each in (parts | {"test": splits.test}).items() if each
            }
            revisions = lock.revisions if lock else {}
            names = map(str, file.space.values("model"))
            models = {name: Pretrained.find(name, file.base, revisions.get(name)) for name in names}

            by_tokenizer: dict[str, dict[str, Tokens]] = {}
            tokens = {}
            for name, model in models.items():
                tokenizer = model.bare_tokenizer
                if (same := tokenizer.to_str()) not in by_tokenizer:
                    by_tokenizer[same] = {part: tokenise(each, tokenizer) for part, each in parts.items()}
                tokens[name] = by_tokenizer[same]

            self.hardware = Hardware.detect(
                study.resources.precision or (lock.precision if lock else None), study.resources.gpus_per_trial != 0
            )
            columns = [column for column in study.data.breakdown_by if column not in GROUPS]
            self.workload = Workload(parts, models, tokens, columns, self.hardware.precision)
            self._usual_length = Decoding.default_length(splits.train)
            self.notes = [*splits.notes, *dict.fromkeys(self._check())]

    def defaults(self, settings: Settings) -> Settings:
        """Those that depend on the model and the data."""
        model = self.workload.model(settings)
        window = int(settings.get("window", model.default_window))
        return {
            "dropout": model.default_dropout,
            "window": window,
            "overlap": Windowing.default_overlap(window, self.workload.tokens[str(settings["model"])]["train"]),
            "learning_rate": model.default_learning_rate,
            "max_answer_length": self._usual_length,
        }

    def trials(self, configuration: Configuration) -> list[Trial]:
        """One for each seed, with every setting resolved."""
        resolved = self.defaults(configuration.settings) | configuration.settings
        decoding = names_in(Decoding)
        decodings = [
            {name: (DEFAULTS | resolved | each)[name] for name in decoding} for each in configuration.decodings
        ]
        conditions = self.fingerprints["train"], self.workload.model(resolved).revision, self.hardware.precision
        windows, trials = len(self.workload.windows(resolved, "train").teaching()), []
        if not windows:
            raise InputError(
                f"window: no training answer fits in {resolved['window']} tokens. Raise window and overlap."
            )
        for seed in configuration.seeds:
            settings = {k: v for k, v in effective(resolved | {"seed": seed}).items() if k not in decoding}
            trials.append(Trial(settings, decodings, chart(settings, windows, conditions)))
        return trials

    def untrained(self) -> list[Trial]:
        """A trial of no steps for each model that already answers questions."""
        return [
            self.trials(Configuration(each.settings | {"epochs": 0.0}, each.seeds[:1], each.decodings))[0]
            for each in self.file.space.extremes(["model", *names_in(Windowing)])
            if self.workload.model(each.settings).answers_questions
        ]

    def _check(self) -> Iterator[str]:
        """Raises on what is impossible, and yields what is merely worth knowing."""
        space, workload = self.file.space, self.workload
        objective = self.file.study.search.objective
        scores = Scorer(self.splits.validation, workload.breakdown_by).score([""] * len(self.splits.validation))
        metrics = [*(name for name in scores if name.startswith(("em", "f1"))), "end_before_start", *TRAINING_METRICS]
        if objective not in metrics:
            raise InputError(
                f"search.objective: '{objective}' is no score of this study. {nearest(objective, metrics)}"
            )
        for difficulty in space.values("difficulty"):
            difficulties(self.splits.train, str(difficulty))

        # Loading a model also downloads it, once and before the workers ask.
        load = cache(lambda name, tuning: bool(TransformerReader(workload.models[name], tuning)))
        lengths = ["model", "window", "overlap", "frozen_layers", "batch_size", "epochs", "rl", "rl_start"]
        for configuration in space.extremes(lengths):
            name, model = configuration.settings["model"], workload.model(configuration.settings)
            settings = DEFAULTS | self.defaults(configuration.settings) | configuration.settings
            if int(settings["window"]) > model.longest_window:
                raise InputError(
                    f"window: {settings['window']} is too long for {name}. Set {model.longest_window} or less."
                )
            load(name, pick(Tuning, settings | {"dropout": 0.0}))
            self.trials(configuration)
            if lost := workload.windows(settings, "train").unreachable():
                yield (
                    f"{lost} training answers fit in no window of {name} (window {settings['window']}, "
                    f"overlap {settings['overlap']}), and are not trained on. A wider overlap would hold them."
                )

"""Resolves a study against its data and models, and refuses what cannot be trained before Ray starts."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from statistics import fmean

from search_spaces.loading import StudyFile, blame
from search_spaces.space import Configuration
from study.folder.ledger import Trial
from study.inputs.effort import Pace, on_long_passages
from study.inputs.splits import load_splits
from study.inputs.workload import Workload
from study.search.objective import TRAINING_METRICS
from trainables.answering.decoding import Decoding
from trainables.data.questions import fingerprint
from trainables.errors import InputError, nearest
from trainables.features.tokens import Tokens
from trainables.features.windows import Windowing
from trainables.hardware import Precision
from trainables.readers.basis import ModelError
from trainables.readers.catalogue import Model, basis_name, basis_setting, build, find_basis
from trainables.readers.recurrent.network import Architecture
from trainables.scoring.breakdowns import GROUPS
from trainables.scoring.scorer import Scorer
from trainables.settings import Settings, digest, pick
from trainables.training.order import Order, difficulties
from trainables.training.recipe import DEFAULTS, chart, effective, names_in


class Preparation:
    def __init__(self, file: StudyFile, revisions: Mapping[str, str], precision: Precision, gpu: bool) -> None:
        """`revisions` are those of the models that the study began with, if it has begun."""
        self.file, study = file, file.study
        with blame(file.path):
            self.splits = splits = load_splits(study.data, file.base)
            parts = {"train": splits.train, "validation": splits.validation}
            self.fingerprints = {
                part: fingerprint(each) for part, each in (parts | {"test": splits.test}).items() if each
            }
            chosen = (each.settings for each in file.space.extremes(names_in(Model)))
            kinds = {(basis_name(each), basis_setting(each)): each for each in chosen}
            models = {name: find_basis(each, name, file.base, revisions.get(name)) for (name, _), each in kinds.items()}

            by_tokenisation: dict[str, dict[str, Tokens]] = {}
            tokens = {}
            for name, model in models.items():
                if (same := model.tokenisation) not in by_tokenisation:
                    by_tokenisation[same] = {part: model.tokenise(each) for part, each in parts.items()}
                tokens[name] = by_tokenisation[same]

            columns = [column for column in study.data.breakdown_by if column not in GROUPS]
            self.workload = Workload(parts, models, tokens, columns, precision, gpu)
            self._usual_length = Decoding.default_length(splits.train)
            self._sizes: dict[str, int] = {}
            self._paces: dict[str, Pace] = {}
            self._unloadable: dict[str, str] = {}
            self._core_seconds: list[float] = []  # of a trial, at each corner of the space
            self.notes = [*splits.notes, *dict.fromkeys(self._check())]

    def defaults(self, settings: Settings) -> Settings:
        """Those that depend on the model and the data."""
        usual = self.workload.model(settings).defaults(str(settings["model"]))
        window = int((usual | settings)["window"])
        overlap = Windowing.default_overlap(window, self.workload.tokens[basis_name(settings)]["train"])
        return usual | {"window": window, "overlap": overlap, "max_answer_length": self._usual_length}

    def decodings(self, configuration: Configuration) -> list[Settings]:
        usual = DEFAULTS | {"max_answer_length": self._usual_length}
        return [{name: (usual | each)[name] for name in names_in(Decoding)} for each in configuration.decodings]

    def trials(self, configuration: Configuration) -> list[Trial]:
        """One for each seed, with every setting resolved."""
        resolved = self.defaults(configuration.settings) | configuration.settings
        decoding = names_in(Decoding)
        decodings = self.decodings(configuration)
        conditions = self.fingerprints["train"], self.workload.model(resolved).revision, self.workload.precision
        windows, trials = pick(Order, resolved).count(self.workload.windows(resolved, "train")), []
        if not windows:
            raise InputError(
                f"window: no training answer fits in {resolved['window']} tokens. Raise window and overlap."
            )
        for seed in configuration.seeds:
            settings = {k: v for k, v in effective(resolved | {"seed": seed}).items() if k not in decoding}
            trials.append(Trial(settings, decodings, chart(settings, windows, conditions)))
        if reason := self._unloadable.get(basis_name(resolved)):
            return [replace(trial, status="failed", reason=reason) for trial in trials]
        return trials

    @property
    def weight_bytes(self) -> int:
        """Of what a trial of the largest model trains."""
        return max(self._sizes.values(), default=0)

    def duration(self, trainings: int, cores: int) -> float | None:
        """Rough seconds, if no training shares a start or is stopped early. None on GPUs, which are not timed here."""
        return trainings * fmean(self._core_seconds) / cores if self._core_seconds else None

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
        scorer, blank = Scorer(self.splits.validation, workload.breakdown_by), [""] * len(self.splits.validation)
        first, *others = (scorer.score(blank, each["validation"].groups()) for each in workload.tokens.values())
        scores = [name for name in first if all(name in each for each in others)]
        metrics = [*(name for name in scores if name.startswith(("em", "f1"))), "end_before_start", *TRAINING_METRICS]
        if objective not in metrics:
            raise InputError(
                f"search.objective: '{objective}' is no score of this study. {nearest(objective, metrics)}"
            )
        for difficulty in space.values("difficulty"):
            difficulties(self.splits.train, str(difficulty))

        lengths = ["frozen_layers", "batch_size", "epochs", "empty_windows", "rl", "rl_start"]
        for configuration in space.extremes([*names_in(Model, Windowing), *lengths]):
            name, model = configuration.settings["model"], workload.model(configuration.settings)
            settings = DEFAULTS | self.defaults(configuration.settings) | configuration.settings
            if int(settings["window"]) > model.longest_window:
                raise InputError(
                    f"window: {settings['window']} is too long for {name}. Set {model.longest_window} or less."
                )
            yield from self._load(settings)
            self.trials(configuration)
            if lost := workload.windows(settings, "train").unreachable():
                yield (
                    f"{lost} training answers fit in no window of {name} (window {settings['window']}, "
                    f"overlap {settings['overlap']}), and are not trained on. A wider overlap would hold them."
                )
            if not any(space.values("shortlist")):
                yield from on_long_passages(settings, workload)
            if pace := self._paces.get(_design(settings)):
                self._core_seconds.append(pace.trial(settings, workload, self.file.study.search.evaluations))

        for configuration in space.extremes(names_in(Model, Architecture)):
            yield from self._load(DEFAULTS | self.defaults(configuration.settings) | configuration.settings)

    def _load(self, settings: Settings) -> Iterator[str]:
        """This also downloads the weights. If they are damaged, the other models' trials still run."""
        name, design, workload = basis_name(settings), _design(settings), self.workload
        if design not in self._sizes and name not in self._unloadable:
            try:
                reader = build(workload.models[name], settings)
                self._sizes[design] = sum(weight.nbytes for weight in reader.learnt().values())
                if not workload.gpu:
                    self._paces[design] = Pace.of(reader, workload.windows(settings, "validation"), workload)
            except ModelError as error:
                self._unloadable[name] = str(error)
                yield f"Its trials will fail: {error}"


def _design(settings: Settings) -> str:
    return digest([settings.get(each) for each in (*names_in(Model, Architecture), "frozen_layers")])

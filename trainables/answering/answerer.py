"""A reader with its decoding settings: what an export holds, and what `predict` and `evaluate` run."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from trainables.answering.decoding import Decoder, Decoding, Spans
from trainables.answering.reading import Progress, read
from trainables.data.questions import Question
from trainables.data.tokens import tokenise
from trainables.data.windows import Windowing, Windows
from trainables.errors import InputError
from trainables.hardware import Hardware, Precision
from trainables.readers.pretrained import Pretrained
from trainables.readers.transformer import TransformerReader
from trainables.scoring.scorer import Metrics, Scorer
from trainables.settings import pick

EXPORT_FORMAT = 1
_CONFIG_KEY = "qa_study"  # in config.json, so that the settings go wherever the model goes


@dataclass(frozen=True)
class Answerer:
    reader: TransformerReader
    windowing: Windowing
    decoding: Decoding
    threshold: float | None  # for abstaining; None never does
    precision: Precision | None = None  # that of training; None is the fastest
    gpu: bool = True  # if there is one

    @classmethod
    def load(cls, model: str) -> Self:
        """An export, or any Hugging Face extractive QA model by name or folder."""
        pretrained = Pretrained.find(model)
        if not pretrained.answers_questions:
            raise InputError(f"model '{model}' was not trained to answer questions. Train it in a study first.")
        saved = getattr(pretrained.config, _CONFIG_KEY, None)
        if saved is None:
            # At a threshold of 0 a model abstains only if it has learnt to rank "no answer" above every span.
            window = pretrained.default_window
            windowing = Windowing(window, Windowing.default_overlap(window))
            return cls(TransformerReader(pretrained), windowing, Decoding(Decoding.default_length()), 0.0)
        if saved["format"] > EXPORT_FORMAT:
            raise InputError(f"model '{model}' is an export of format {saved['format']}. Upgrade qa-study to use it.")
        reader = TransformerReader(pretrained)
        return cls(reader, pick(Windowing, saved), pick(Decoding, saved), saved["threshold"], saved["precision"])

    def save(self, folder: Path) -> None:
        saved = {"format": EXPORT_FORMAT, "threshold": self.threshold, "precision": self.precision}
        self.reader.network.config.update({_CONFIG_KEY: saved | asdict(self.windowing) | asdict(self.decoding)})
        self.reader.save(folder)

    def answer(self, questions: Sequence[Question], progress: Progress | None = None) -> Spans:
        return self._read(questions, progress).best(self.decoding).abstaining(self.threshold)

    def evaluate(
        self, questions: Sequence[Question], breakdown_by: Sequence[str] = (), progress: Progress | None = None
    ) -> Metrics:
        decoder = self._read(questions, progress)
        answers = decoder.best(self.decoding).abstaining(self.threshold).texts(questions)
        return Scorer(questions, breakdown_by).score(answers) | {"end_before_start": decoder.end_before_start()}

    def _read(self, questions: Sequence[Question], progress: Progress | None) -> Decoder:
        # bfloat16 only where it is native: emulated, it is far slower than float32.
        hardware = Hardware.detect("float32" if self.precision == "float32" else None, self.gpu)
        tokens = tokenise(questions, self.reader.pretrained.bare_tokenizer)
        return read(self.reader.to(hardware.device), Windows(tokens, self.windowing), hardware, progress)

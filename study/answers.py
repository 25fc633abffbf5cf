"""`study predict` and `study evaluate`. The model's libraries are imported only when there is a model to run."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.table import Table

from study.console import out, progress_bar, say, warn
from study.folder.layout import require_new
from study.inputs.sources import load_source
from study.text import cell, printable
from trainables.data.columns import Naming
from trainables.data.formats.documents import read_predictions
from trainables.data.formats.layouts import table_of
from trainables.data.formats.table import Record
from trainables.data.questions import Question
from trainables.data.records import collect
from trainables.errors import InputError
from trainables.scoring.scorer import Metrics, Scorer

Answer = dict[str, object]
_OUTPUTS = (".json", ".jsonl", ".csv")


def evaluate(data: str, model: str | None, predictions: Path | None, naming: Naming) -> Metrics:
    corpus = load_source(data, naming=naming)
    for note in (*corpus.notes(), *corpus.doubts()):
        warn(note)
    questions = corpus.questions
    if predictions:
        given = read_predictions(predictions)
        if not any(each.id in given for each in questions):
            raise InputError(f"{predictions} answers none of the questions in {data}, such as '{questions[0].id}'.")
        given = {name: "" if naming.means_no_answer(text) else text for name, text in given.items()}
        return Scorer(questions).score([given.get(each.id) for each in questions])
    from trainables.answering.answerer import Answerer

    with progress_bar("Answering") as progress:
        return Answerer.load(str(model)).evaluate(questions, progress=progress)


def show_metrics(metrics: Metrics) -> None:
    table = Table("group", "value", "EM", "F1", "questions", box=box.SIMPLE_HEAD)
    for column in table.columns[2:]:
        column.justify = "right"
    for suffix in (name.removeprefix("count") for name in metrics if name.startswith("count")):
        group, _, value = suffix[1:].partition("/")
        scores = (f"{metrics[name + suffix]:.2f}" for name in ("em", "f1"))
        table.add_row(group or "all", printable(value), *scores, f"{metrics['count' + suffix]:,}")
    out.print(table)
    if metrics["missing"]:
        say(f"{metrics['missing']} questions have no prediction, and score 0.")
    if "end_before_start" in metrics:
        say(f"End before start: {metrics['end_before_start']:.1f}% of questions.")


def predict_one(model: str, question: str, context: str, no_answer: Sequence[str] = ()) -> Answer:
    typed = table_of("the command line", [{"question": question, "context": context}])
    return _answers(model, collect(typed.name, [typed], Naming(no_answer=no_answer), labelled=False).questions)[0]


def predict_file(model: str, data: str, to: Path, naming: Naming) -> int:
    """Returns the number of answers written."""
    if to.suffix not in _OUTPUTS:
        raise InputError(f"--to {to}: the name must end in one of {', '.join(_OUTPUTS)}.")
    require_new(to)
    corpus = load_source(data, naming=naming, labelled=False)
    for note in corpus.notes():
        warn(note)
    questions = corpus.questions
    to.parent.mkdir(parents=True, exist_ok=True)
    answers = _answers(model, questions)
    rows = [_row(fields, questions[number].id, answers[number]) for fields, number in corpus.rows]
    with to.open("x", encoding="utf-8", errors="backslashreplace", newline="") as file:
        if to.suffix == ".json":
            by_id = {question.id: answer["answer"] for question, answer in zip(questions, answers, strict=True)}
            json.dump(by_id, file, ensure_ascii=False, indent=1)
        elif to.suffix == ".jsonl":
            file.writelines(json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in rows)
        else:
            columns = list(dict.fromkeys(name for row in rows for name in row))
            csv.writer(file).writerows([map(cell, columns), *([_flat(row.get(c)) for c in columns] for row in rows)])
    return len(questions)


def _answers(model: str, questions: Sequence[Question]) -> list[Answer]:
    from trainables.answering.answerer import Answerer

    with progress_bar("Answering") as progress:
        spans = Answerer.load(model).answer(questions, progress)
    found = zip(spans.texts(questions), spans.characters.tolist(), spans.confidence.tolist(), strict=True)
    return [
        {"answer": text, "start": start if text else None, "end": end if text else None, "confidence": round(p, 6)}
        for text, (start, end), p in found
    ]


def _row(fields: Record, question_id: str, answer: Answer) -> Answer:
    """The input's columns, then the answer's. An input column of the same name is kept as `input_NAME`."""
    kept = {f"input_{name}" if name in answer else name: value for name, value in fields.items()}
    return {"id": question_id} | kept | answer


def _flat(value: object) -> object:
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, dict | list) else cell(value)

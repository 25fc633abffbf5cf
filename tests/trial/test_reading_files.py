import gzip
import json

import datasets
import pytest

from study.inputs.sources import load_source
from tests.support.data import WORKSHOP, workshop
from trainables.data.questions import Gold, fingerprint
from trainables.data.records import collect
from trainables.errors import InputError


def record(context, text, start, **more):
    return {"question": "What?", "context": context, "answers": [{"text": text, "answer_start": start}], **more}


@pytest.mark.parametrize(
    ("context", "text", "claimed", "found", "repaired"),
    [
        ("💩This is an annotation.", "annotation", 13, Gold("annotation", 12), 1),
        ("one\r\ntwo\r\ncat and cat", "cat", 8, Gold("cat", 10), 1),
        (" a cat", "cat", 2, Gold("cat", 3), 1),
        ("a cat", " cat ", 1, Gold("cat", 2), 0),
        ("concat a cat", "cat", 4, Gold("cat", 9), 1),
        ("dark\r\nblue", "dark\nblue", 0, Gold("dark\r\nblue", 0), 0),
        ("a cat", "cat", None, Gold("cat", 2), 0),
    ],
)
def test_offsets_are_repaired_and_counted(context, text, claimed, found, repaired):
    corpus = collect("file", [record(context, text, claimed)])
    assert (corpus.questions[0].answers, corpus.repaired, corpus.questions[0].context) == ((found,), repaired, context)


@pytest.mark.parametrize("start", [float("inf"), float("nan"), "N/A", 1.5])
def test_an_offset_that_is_no_whole_number_is_named(start):
    with pytest.raises(InputError, match=f"question 1: 'answer_start' must be a whole number, not {start!r}"):
        collect("file", [record("a cat", "cat", start)])


def test_an_answer_outside_its_passage_is_named_and_is_not_no_answer():
    corpus = collect("file", [record("a cat", "dog", 2, id="row-7")])
    assert corpus.questions[0].answers
    assert not corpus.questions[0].usable
    assert "row-7" in corpus.notes()[0]


def test_every_question_keeps_an_id_of_its_own():
    ids = [1, "a", "1", "a", None, "a#2", 5]
    questions = collect("file", [record(f"cat {at}", "cat", 0, id=each) for at, each in enumerate(ids)]).questions
    assert [each.id for each in questions] == ["1", "a", "1#2", "a#3", "5", "a#2", "5#2"]


def test_unanswerable_questions_need_no_flag():
    assert collect("file", [{"question": "What?", "context": "a cat", "answers": []}]).questions[0].answers == ()


def test_text_stays_text(tmp_path):
    texts = ["2020-01-05", "NA", "None", "007"]
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps(record(text, text, 0)) for text in texts))
    assert [each.answers[0].text for each in load_source("a.jsonl", tmp_path).questions] == texts


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("A.JSON.GZ", gzip.compress),
        ("bom.json", lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n")),
        ("wide.json", lambda content: content.decode().encode("utf-16")),
    ],
)
def test_however_a_file_is_saved_it_reads_the_same(tmp_path, name, save):
    (tmp_path / name).write_bytes(save(WORKSHOP.read_bytes()))
    assert fingerprint(load_source(name, tmp_path).questions) == fingerprint(workshop())


def test_a_glob_reads_every_file(tmp_path):
    for name in "ba":
        (tmp_path / f"{name}.jsonl").write_text(json.dumps(record(name, name, 0)))
    assert [(each.id, each.context) for each in load_source("*.jsonl", tmp_path).questions] == [("1", "a"), ("2", "b")]


@pytest.mark.parametrize("layout", ["parquet", "saved"])
def test_a_hugging_face_data_set(tmp_path, monkeypatch, layout):
    """A local folder stands in for the hub, whose data sets go through the same call."""
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    answers = [{"text": ["2020-01-05"], "answer_start": [3]}, {"text": [], "answer_start": []}]
    rows = datasets.Dataset.from_list(
        [{"question": "When?", "context": "On 2020-01-05", "answers": a} for a in answers]
    )
    parts = datasets.DatasetDict(train=rows, validation=rows.select([0]))
    if layout == "saved":
        parts.save_to_disk(tmp_path / "set")
    else:
        for name, part in parts.items():
            part.to_parquet(tmp_path / "set" / f"{name}.parquet")
    assert [each.answers for each in load_source("set", tmp_path, "train").questions] == [(Gold("2020-01-05", 3),), ()]
    assert len(load_source("set:validation", tmp_path, "train").questions) == 1
    with pytest.raises(InputError, match="split 'test'"):
        load_source("set:test", tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"data": [', "not valid JSON.*line 1"),
        ('{"data": [{"paragraphs": [{"context": "\\ud83d", "qas": [{"question": "?"}]}]}]}', "half a character"),
        ('{"data": []}', "no questions"),
        ('{"rows": []}', "'data' is missing"),
        ('{"data": [{"paragraphs": [{"context": 3, "qas": [{"question": "?"}]}]}]}', "question 1: 'context' must be"),
        ('{"data": [{"paragraphs": [{"context": "c", "qas": [{"question": "?"}]}]}]}', "no 'answers'"),
        (
            '{"data": [{"paragraphs": [{"context": "c", "qas": [{"question": "?", "answers": "c"}]}]}]}',
            "must be a list",
        ),
    ],
)
def test_a_bad_file_is_explained(tmp_path, content, message):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(InputError, match=message):
        load_source("a.json", tmp_path)

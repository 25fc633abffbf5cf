import csv
import json

import pytest

from study.cli import main
from tests.support.commands import results


@pytest.fixture
def study(home, monkeypatch, capsys):
    def call(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed.err if status else printed.out

    monkeypatch.chdir(home)
    return call


def test_predictions_score_as_the_model_does(study, finished, tmp_path):
    best, data = finished[0] / "best", ("--data", "data/validation.json")
    study("predict", "--model", best, *data, "--to", tmp_path / "out.json")
    of_file = json.loads(study("evaluate", *data, "--predictions", tmp_path / "out.json", "--json"))
    of_model = json.loads(study("evaluate", *data, "--model", best, "--json"))
    assert of_model == of_file | {"end_before_start": of_model["end_before_start"]}
    assert f"{of_file['f1/question_type/what']:.2f}" in study("evaluate", *data, "--predictions", tmp_path / "out.json")


def test_any_row_with_kept_weights_exports_and_scores_as_in_the_results(study, finished, tmp_path):
    rows = results(finished[0])
    for rank in (1, 5, len(rows)):
        study("export", finished[0], "--to", tmp_path / str(rank), "--rank", rank)
        metrics = study("evaluate", "--data", "data/validation.json", "--model", tmp_path / str(rank), "--json")
        assert json.loads(metrics)["f1"] == float(rows[rank - 1]["f1"])
    assert "never overwritten" in study("export", finished[0], "--to", tmp_path / "1", status=2)
    assert "has 14 rows" in study("export", finished[0], "--to", tmp_path / "15", "--rank", 15, status=2)


def test_tables_keep_the_inputs_columns_and_users_text_stays_text(study, tmp_path):
    rows = [{"question": "=WHAT()", "context": "chain and cassette", "shop": "007"}, {"question": "?", "context": ""}]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for name in ("out.csv", "out.jsonl"):
        study("predict", "--model", "reader", "--data", tmp_path / "in.jsonl", "--to", tmp_path / name)
    first, empty = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert first["answer"] == first["context"][first["start"] : first["end"]]
    assert (first["question"], empty["answer"], empty["start"]) == ("=WHAT()", "", None)
    assert 0 < first["confidence"] < 1
    line = next(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert (line["question"], line["shop"], line["answer"]) == ("'=WHAT()", "007", first["answer"])
    assert study("predict", "--model", "reader", "--question", "=WHAT()", "--context", first["context"]).startswith(
        first["answer"]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate --data data/test.json", "either --model or --predictions"),
        ("evaluate --data data/test.json --predictions data/test.json", "must map each question id"),
        ("evaluate --data nowhere.json --model reader", "There is no file"),
        ("predict --model reader --question Why", "--question and --context"),
        ("predict --model reader --data data/test.json --to data/test.json", "never overwritten"),
        ("predict --model reader --data data/test.json --to out.txt", "must end in"),
        ("predict --model ./no/such/folder --question Why --context So", "not a folder"),
        ("predict --model reader --data data/test.json --to data/test.json/out.json", "Cannot use data/test.json"),
        ("run quickstrat", "Did you mean 'quickstart'"),
    ],
)
def test_a_mistake_exits_with_2_and_the_way_out(study, arguments, message):
    assert message in study(*arguments.split(), status=2)

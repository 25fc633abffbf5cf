"""Whole studies on real Ray and MLflow."""

import json
import shutil
import signal

import psutil
import pytest
from mlflow import MlflowClient

from study.folder.ledger import Ledger
from tests.support.commands import Shell, answers_at, free_port, listening, results, wait_for

SCORES = "em", "f1", "final_em", "final_f1"


def runs_in(folder):
    client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
    return client, client.search_runs([client.get_experiment_by_name("small").experiment_id])


def scores_by_settings(folder):
    settings = "gamma", "rl", "max_answer_length"
    return {tuple(row.get(name) for name in settings): [row[name] for name in SCORES] for row in results(folder)}


def predictions(folder, trial):
    trial = Ledger(folder / "ledger.db").trials[trial]
    return (folder / "store" / f"{trial.course.key(trial.course.steps)}.logits").read_bytes()


def test_results_hold_every_row_best_first_and_starts_were_shared(finished):
    folder, _ = finished
    rows = results(folder)
    assert (len(rows), {row["status"] for row in rows}) == (2 * 3 * 2 + 2, {"completed"})
    assert [float(row["f1"]) for row in rows] == sorted((float(row["f1"]) for row in rows), reverse=True)
    assert {row["rl_start"] for row in rows if row["rl"] == "none"} == {""}
    assert float(rows[0]["f1"]) > 10 + max(float(row["f1"]) for row in rows if row["epochs"] == "0.0")
    assert sum(trial.trained_steps for trial in Ledger(folder / "ledger.db").trials) == 2 * (72 + 36 + 36)


def test_the_terminal_tells_the_study_and_not_rays_logs(finished, home):
    folder, printed = finished
    assert printed.startswith("Running small on this machine, in studies/small")
    for expected in ("answerable", "Winner: trial", "Before training", "test        EM", "study ui studies/small"):
        assert expected in printed
    assert "ray" not in printed.lower()
    assert not (folder / "study.log").read_text()
    assert not list(home.glob("ml*"))
    assert f"F1 {float(results(folder)[0]['f1']):.2f}" in Shell(home).run("status", folder)


def test_best_scores_exactly_the_first_row(finished, home):
    folder, _ = finished
    metrics = json.loads(
        Shell(home).run("evaluate", "--model", folder / "best", "--data", "data/validation.json", "--json")
    )
    assert [metrics["em"], metrics["f1"]] == [float(results(folder)[0][name]) for name in ("em", "f1")]


def test_mlflow_has_one_run_for_each_row_with_every_breakdown(finished):
    folder, _ = finished
    client, runs = runs_in(folder)
    by_id, rows = {run.info.run_id: run for run in runs}, results(folder)
    [parent] = by_id.keys() - {row["run_id"] for row in rows}
    assert {run.info.status for run in runs} == {"FINISHED"}
    for row in rows:
        data = by_id[row["run_id"]].data
        assert (data.tags["mlflow.parentRunId"], data.tags["team"]) == (parent, "search")
        assert data.params == {name: row[name] for name in data.params}
        assert (data.metrics["best_f1"], data.metrics["f1"]) == (float(row["f1"]), float(row["final_f1"]))
        assert data.metrics["f1/answerable/yes"] == float(row["f1/answerable/yes"])
        groups = {name.split("/")[1] for name in data.metrics if name.startswith("f1/")}
        assert len(groups) == 8
    assert by_id[rows[0]["run_id"]].data.metrics["test/f1"] == float(rows[0]["test/f1"])
    assert [point.step for point in client.get_metric_history(rows[0]["run_id"], "f1")] == [144, 288, 432, 576]


def test_a_trial_that_shared_its_start_predicts_as_it_does_alone(finished, home):
    alone = ["--set", "space.gamma=2", "--set", "space.rl=bottom_up", "--out", "alone"]
    Shell(home).run("run", "plans/small.yaml", *alone)
    assert Ledger(finished[0] / "ledger.db").trials[6].trained_steps == 36
    assert predictions(home / "alone", 1) == predictions(finished[0], 6)


def test_the_same_command_again_changes_nothing_and_another_study_is_refused(finished, home):
    folder, _ = finished
    before = results(folder), (folder / "best" / "model.safetensors").stat().st_mtime_ns, len(runs_in(folder)[1])
    assert Shell(home).run("run", "plans/small.yaml").startswith("Resuming")
    assert "space.gamma no longer has 2.0" in Shell(home).run(
        "run", "plans/small.yaml", "--set", "space.gamma=0", status=2
    )
    assert before == (
        results(folder),
        (folder / "best" / "model.safetensors").stat().st_mtime_ns,
        len(runs_in(folder)[1]),
    )


def test_a_folder_of_other_files_is_never_used(home):
    assert "never overwrites" in Shell(home).run("run", "plans/small.yaml", "--out", "data", status=2)


def test_a_study_that_is_interrupted_then_killed_ends_as_an_undisturbed_one(finished, home):
    shell, folder, command = Shell(home), home / "troubled", ("run", "plans/small.yaml", "--out", "troubled")

    def ended():
        return sum(trial.status == "completed" for trial in Ledger(folder / "ledger.db").trials)

    for number in (signal.SIGTERM, signal.SIGKILL):
        before = ended() if folder.exists() else 0
        with shell.start(*command) as process:
            wait_for(lambda before=before: results(folder) and ended() > before)
            assert listening(process) == {"127.0.0.1"}
            children = process.children(recursive=True)
            process.send_signal(number)
            process.wait(60)
            wait_for(lambda children=children: not any(map(alive, children)), 15)
        if number == signal.SIGTERM:
            assert process.returncode == 128 + signal.SIGTERM
            assert "RUNNING" not in {run.info.status for run in runs_in(folder)[1]}
    assert ended() < 7
    shell.run(*command)
    assert scores_by_settings(folder) == scores_by_settings(finished[0])
    assert [run.info.status for run in runs_in(folder)[1]] == ["FINISHED"] * 15


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_study_in_which_every_trial_diverges_says_so(home):
    overrides = ["--set", "space.learning_rate=1e30", "--set", "space.rl=none", "--set", "space.gamma=0"]
    assert "Nothing could be trained" in Shell(home).run(
        "run", "plans/small.yaml", "--out", "wild", *overrides, status=1
    )
    assert [row["status"] for row in results(home / "wild")] == ["completed"] * 2 + ["diverged"] * 2


def test_the_ui_of_a_moved_study_shows_its_artifacts_on_loopback(finished, tmp_path):
    shutil.copytree(finished[0], tmp_path / "moved")
    port = free_port()
    [parent] = [run.info for run in runs_in(tmp_path / "moved")[1] if "mlflow.parentRunId" not in run.data.tags]
    assert str(finished[0]) not in parent.artifact_uri
    with Shell(tmp_path).start("ui", "moved", "--port", port) as server:
        wait_for(lambda: answers_at(f"http://127.0.0.1:{port}/health"))
        assert listening(server) == {"127.0.0.1"}
        assert answers_at(f"http://127.0.0.1:{port}/get-artifact?path=results.csv&run_uuid={parent.run_id}")


@pytest.mark.parametrize("command", ["status", "ui"])
def test_a_folder_that_is_no_study_is_refused(home, command):
    assert "not a study's folder" in Shell(home).run(command, "data", status=2)

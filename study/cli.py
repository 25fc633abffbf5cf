"""The `study` command. Each command imports what it needs when it is called, so that `--help` is instant."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from trainables.errors import InputError

if TYPE_CHECKING:
    from study.cluster.ssh import Head

app = typer.Typer(
    help="Hyperparameter studies for extractive question answering.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Folder = Annotated[Path, Argument(metavar="DIR", help="The study's folder.")]
Cluster = Annotated[Path | None, Option(metavar="FILE", help="Act on the head of this cluster, over SSH.")]
_MODEL = "An export, such as DIR/best, or a Hugging Face extractive QA model."
_DATA = "SQuAD JSON or JSON Lines, gzipped or not, a glob, or a Hugging Face data set (NAME:SPLIT)."


@app.command()
def run(
    study: Annotated[
        str | None,
        Argument(metavar="[STUDY]", help="A YAML file or a shipped study. Default: quickstart, or the cluster's own."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The study's folder. Default: studies/NAME.")] = None,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a key, as in space.gamma=[0,2].")
    ] = None,
    cluster: Cluster = None,
    address: Annotated[
        str | None, Option(envvar="RAY_ADDRESS", help="Join the running Ray cluster at HOST:PORT, or `auto`.")
    ] = None,
) -> None:
    """Run, resume or extend a study."""
    if cluster:
        from study.cluster import laptop

        raise typer.Exit(laptop.run(_head(cluster), study, out, overrides or []))
    from study.launch import launch

    raise typer.Exit(launch(study, out, overrides or [], address))


@app.command()
def status(folder: Folder, cluster: Cluster = None) -> None:
    """Show a study's progress and leaderboard, also while it runs."""
    if cluster:
        raise typer.Exit(_head(cluster).study("status", folder))
    from study.views.terminal import show_status

    show_status(folder)


@app.command()
def stop(folder: Folder, cluster: Cluster = None) -> None:
    """Save the running trials, release the workers and end the run, which can be resumed."""
    if cluster:
        raise typer.Exit(_head(cluster).study("stop", folder))
    from study import stopping

    stopping.stop(folder)


@app.command()
def pull(folder: Folder, cluster: Annotated[Path, Option(metavar="FILE", help="The cluster's file.")]) -> None:
    """Bring a study's folder home from the head, copying only what is new."""
    from study.cluster import laptop

    raise typer.Exit(laptop.pull(_head(cluster), folder))


@app.command(hidden=True)
def snapshot(folder: Folder, name: str) -> None:
    """The head's half of `pull`."""
    from study.folder import layout
    from study.folder.snapshot import take_snapshot

    (study := layout.Folder(folder)).require_study()
    take_snapshot(study, study.root / name)


@app.command()
def ui(
    folder: Folder,
    port: Annotated[int, Option(min=1, max=65535, help="The port, on loopback.")] = 5000,
    cluster: Cluster = None,
) -> None:
    """Serve MLflow's UI for a study."""
    from study.views.ui import require_port, serve

    require_port(port)
    if cluster:
        raise typer.Exit(_head(cluster).study("ui", folder, "--port", port, tunnel=port, tied=True))
    serve(folder, port)


@app.command()
def export(
    folder: Folder,
    to: Annotated[Path, Option(metavar="DEST", help="A new folder.")],
    rank: Annotated[int, Option(min=1, metavar="K", help="The row of results.csv.")] = 1,
    cluster: Cluster = None,
    called: Annotated[Path | None, Option(hidden=True, help="The name that DEST will have on the laptop.")] = None,
) -> None:
    """Write a row's model to a folder from which it answers on its own."""
    if cluster:
        from study.cluster import laptop

        raise typer.Exit(laptop.export(_head(cluster), folder, to, rank))
    from study import exporting
    from study.views.console import say

    say(f"{called or to}: {exporting.export(folder, to, rank)}.")


@app.command()
def check_cluster(file: Annotated[Path, Argument(metavar="FILE", help="A cluster file.")]) -> None:
    """Check a cluster file for the mistakes that `ray up` would accept. Contacts nothing."""
    from study.cluster.cluster_file import read_cluster_file
    from study.views.console import say

    read_cluster_file(file)
    say(f"{file} is sound.")


@app.command()
def predict(
    model: Annotated[str, Option(help=_MODEL)],
    data: Annotated[str | None, Option(metavar="FILE", help=_DATA)] = None,
    to: Annotated[Path | None, Option(metavar="OUT", help="A new .json, .jsonl or .csv file.")] = None,
    question: Annotated[str | None, Option(help="One question.")] = None,
    context: Annotated[str | None, Option(help="Its passage.")] = None,
) -> None:
    """Answer one question, or all in a file."""
    from study.answers import predict_file, predict_one
    from study.views.console import say

    if data and to and question is None and context is None:
        say(f"Wrote {predict_file(model, data, to):,} answers to {to}.")
    elif question and context and data is None and to is None:
        found = predict_one(model, question, context)
        place = f"characters {found['start']} to {found['end']}, " if found["answer"] else ""
        say(found["answer"] or "(no answer)", "bold")
        say(f"{place}confidence {found['confidence']:.2f}", "dim")
    else:
        raise InputError("predict needs either --data FILE and --to OUT, or --question and --context.")


@app.command()
def evaluate(
    data: Annotated[str, Option(metavar="FILE", help=_DATA)],
    model: Annotated[str | None, Option(help=_MODEL)] = None,
    predictions: Annotated[Path | None, Option(metavar="FILE", help="JSON that maps question ids to answers.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print one flat object, and nothing else.")] = False,
) -> None:
    """Score a model or a file of predictions, with every breakdown."""
    from study import answers

    if (model is None) == (predictions is None):
        raise InputError("evaluate needs either --model or --predictions.")
    metrics = answers.evaluate(data, model, predictions)
    if as_json:
        print(json.dumps(metrics))
    else:
        answers.show_metrics(metrics)


def _head(cluster: Path) -> "Head":
    from study.cluster.ssh import Head

    return Head(cluster)


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="study")
    except (InputError, OSError) as error:
        from study.views.text import printable

        if isinstance(error, OSError) and not error.filename:
            raise
        message = f"Cannot use {error.filename}: {error.strerror}." if isinstance(error, OSError) else error
        print(f"Error: {printable(message)}", file=sys.stderr)
        sys.exit(2)

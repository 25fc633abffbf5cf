"""The `study` command. Each command imports what it needs when it is called, so that `--help` is instant."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from trainables.errors import InputError

app = typer.Typer(
    help="Hyperparameter studies for extractive question answering.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Folder = Annotated[Path, Argument(metavar="DIR", help="The study's folder.")]
_MODEL = "An export, such as DIR/best, or a Hugging Face extractive QA model."
_DATA = "SQuAD JSON or JSON Lines, gzipped or not, a glob, or a Hugging Face data set (NAME:SPLIT)."


@app.command()
def run(
    study: Annotated[str, Argument(metavar="STUDY", help="A YAML file, or a shipped study by name.")] = "quickstart",
    out: Annotated[Path | None, Option(metavar="DIR", help="The study's folder. Default: studies/NAME.")] = None,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a key, as in space.gamma=[0,2].")
    ] = None,
) -> None:
    """Run, resume or extend a study."""
    from study.driver import run_study

    raise typer.Exit(run_study(study, out, overrides or []))


@app.command()
def status(folder: Folder) -> None:
    """Show a study's progress and leaderboard, also while it runs."""
    from study.views.terminal import show_status

    show_status(folder)


@app.command()
def ui(folder: Folder, port: Annotated[int, Option(min=1, max=65535, help="The port, on loopback.")] = 5000) -> None:
    """Serve MLflow's UI for a study."""
    from study.views.ui import serve

    serve(folder, port)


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


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="study")
    except InputError as error:
        from study.views.text import printable

        print(f"Error: {printable(error)}", file=sys.stderr)
        sys.exit(2)

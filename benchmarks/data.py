"""From SQuAD's training file to windows, against the baseline's `featurise`; and from predictions to scores.

python -m benchmarks.data
"""

import resource
import time

from benchmarks.reference import MINILM, REFERENCE, SQUAD, alone, baseline_trial, seconds_of

_TRAIN, _DEV = SQUAD / "train-v1.1.json.gz", SQUAD / "dev-v1.1.json.gz"
_PREDICTIONS = REFERENCE / "data" / "predictions" / "v1.1-bert-ensemble.json.gz"


def ours(share: float) -> tuple[float, float, float]:
    """Seconds to read the file, seconds to make windows of a share of it, and the peak of memory in GB."""
    from study.inputs.sources import load_source
    from trainables.features.windows import Windowing, Windows
    from trainables.readers.catalogue import find_basis

    basis = find_basis({}, MINILM)
    assert basis.tokenisation  # loads the tokenizer
    began = time.perf_counter()
    questions = load_source(str(_TRAIN)).questions
    read = time.perf_counter()
    Windows(basis.tokenise(questions[: round(share * len(questions))]), Windowing(384, 128))
    return read - began, time.perf_counter() - read, _gigabytes()


def expert() -> tuple[float, float, float]:
    peer = baseline_trial()
    peer["featurise"](peer["read_squad"](SQUAD / "dev-128.json.gz"), MINILM, "expert")  # imports the tokenizer
    began = time.perf_counter()
    examples = peer["read_squad"](_TRAIN)
    read = time.perf_counter()
    peer["featurise"](examples, MINILM, "expert")
    return read - began, time.perf_counter() - read, _gigabytes()


def scoring() -> float:
    from study.inputs.sources import load_source
    from trainables.data.formats.documents import read_predictions
    from trainables.scoring.scorer import Scorer

    questions, given = load_source(str(_DEV)).questions, read_predictions(_PREDICTIONS)
    began = time.perf_counter()
    Scorer(questions).score([given[each.id] for each in questions])
    return time.perf_counter() - began


def _gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main() -> None:
    for name, *call in (("A tenth", ours, 0.1), ("All", ours, 1), ("All, by the expert", expert)):
        print("{}: {:.1f} s to read, {:.2f} s to make windows, {:.1f} GB".format(name, *alone(*call)), flush=True)
    command = seconds_of("-m", "study", "evaluate", "--data", _DEV, "--predictions", _PREDICTIONS)
    print(f"10,570 predictions with every breakdown: {alone(scoring):.2f} s, and {command:.2f} s as a whole command")


if __name__ == "__main__":
    main()

"""Whole studies from an empty folder, here and on the baseline, one after the other.

python -m benchmarks.studies grid --against expert stock
python -m benchmarks.studies search --seeds 0 1 2
python -m benchmarks.studies unshared
"""

import argparse
import csv
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Any

import yaml

from benchmarks.reference import MINILM, REFERENCE, SQUAD, seconds_of


def study_file(name: str, seed: int) -> dict[str, Any]:
    """`unshared` is the grid's recipe with another model and two learning rates, which have no step in common."""
    folder = REFERENCE / "studies"
    study: dict[str, Any] = yaml.safe_load((folder / ("search.yaml" if name == "search" else "grid.yaml")).read_text())
    study["data"] = {part: str((folder / path).resolve()) for part, path in study["data"].items()}
    study["search"]["seed"] = seed
    if name == "unshared":
        study["data"] = {"train": str(SQUAD / "train-512.json.gz"), "validation": str(SQUAD / "dev-128.json.gz")}
        study["space"] |= {"model": MINILM, "gamma": 0, "sampling": "uniform", "learning_rate": [1e-4, 3e-4]}
        study["space"] = {key: value for key, value in study["space"].items() if not key.startswith("rl")}
        study["search"]["evaluations"] = 1
    return study


def run(system: str, file: Path, out: Path, evaluations: int) -> float:
    if system == "ours":
        seconds = seconds_of("-m", "study.run", file, "--out", out)
    else:
        seconds = seconds_of(REFERENCE / "peer" / "sweep.py", file, "--mode", system, "--out", out)
    with (out / "results.csv").open(encoding="utf-8-sig") as results:
        rows = list(csv.DictReader(results))
    # The baseline gives only a row's last score, so that is what is compared.
    scores = [float(row.get("final_f1") or row["f1"]) for row in rows]
    reached = fmean(float(row.get("progress") or int(row["evaluations"]) / evaluations) for row in rows)
    print(
        f"{out.name}: {seconds:.0f} s, {len(rows)} rows trained to {reached:.0%} on average, "
        f"mean F1 {fmean(scores):.2f}, best {max(scores):.2f}",
        flush=True,
    )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=["grid", "search", "unshared"])
    parser.add_argument("--against", nargs="*", choices=["expert", "stock"], default=["expert"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="of the search")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the studies")
    options = parser.parse_args()
    totals = dict.fromkeys(["ours", *options.against], 0.0)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.keep or Path(scratch)).mkdir(exist_ok=True)
        for seed in options.seeds:
            study, file = study_file(options.study, seed), folder / f"{options.study}-{seed}.yaml"
            file.write_text(yaml.safe_dump(study))
            for system in totals:
                totals[system] += run(system, file, folder / f"{file.stem}-{system}", study["search"]["evaluations"])
    for system in options.against:
        print(f"{totals[system] / totals['ours']:.2f}× {system}")


if __name__ == "__main__":
    main()

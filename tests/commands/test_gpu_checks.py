from tests.support.commands import Shell

BARE = """
import runpy, sys

absent = "ray optuna mlflow datasets pydantic pandas pyarrow openpyxl onnxruntime scipy sklearn study search_spaces"
sys.modules.update(dict.fromkeys(absent.split()))
if __name__ == "__main__":
    runpy.run_module("benchmarks.gpu", run_name="__main__")
"""


def test_the_gpu_checks_rehearse_on_a_machine_with_only_torch_and_transformers(tmp_path):
    """The CPU stands in for the GPU, so this shows only that the command is whole."""
    (tmp_path / "bare.py").write_text(BARE)
    printed = Shell(tmp_path, HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path)).run("--rehearse", module="bare")
    assert (printed.count("\nok "), "FAILED" in printed) == (15, False)
    assert printed.count("questions a second") == 2

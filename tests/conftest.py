from functools import cache

import pytest
from hypothesis import settings

import study  # noqa: F401  (silences the libraries before any test imports them)
from tests.support.models import make_model

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives a small random model of a family, with that family's real tokenizer."""
    return cache(lambda family="bert", **options: make_model(tmp_path_factory.mktemp(family), family, **options))


@pytest.fixture(autouse=True)
def _own_mlflow(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)

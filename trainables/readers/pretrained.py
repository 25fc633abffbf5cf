"""A Hugging Face model at a fixed revision, and what is known of it without loading its weights."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import huggingface_hub
from tokenizers import Tokenizer

from trainables.data.questions import Question
from trainables.errors import InputError
from trainables.features.splitting import Subwords
from trainables.features.tokens import Tokens, tokenise
from trainables.readers.basis import SETTINGS_KEY, Basis, explained, revision_of
from trainables.settings import Settings

_DEFAULT_WINDOW = 384
# These number their positions from the padding token's id plus one.
_POSITIONS_AFTER_PADDING = {"roberta", "xlm-roberta", "camembert", "mpnet"}


class Pretrained(Basis):
    @classmethod
    def find(cls, name: str, base: Path = Path(), revision: str | None = None) -> Self:
        """A folder, relative to `base`, or else a model on the hub, at `revision` or its latest."""
        if (folder := base / os.path.expanduser(name)).is_dir():
            return cls(str(folder.resolve()), revision_of(_model_files(folder)))
        with _explained(name, "It is not a folder, and the hub does not give it"):
            return cls(name, huggingface_hub.resolve_revision(name, revision=revision).resolved)

    def load(self, loader: Any, **options: object) -> Any:
        with _explained(self.location, "It does not load"):
            return loader.from_pretrained(self.location, revision=self.revision, trust_remote_code=False, **options)

    def files(self) -> list[Path]:
        """Those of a folder, or those that loading has fetched from the hub."""
        if os.path.isabs(self.location):
            return _model_files(Path(self.location))
        config = huggingface_hub.hf_hub_download(self.location, "config.json", revision=self.revision)
        return _model_files(Path(config).parent)

    def tokenise(self, questions: Sequence[Question]) -> Tokens:
        return tokenise(questions, Subwords(self._bare_tokenizer))

    def defaults(self, model: str) -> Settings:
        names, width = ("hidden_dropout_prob", "dropout", "mlp_dropout"), self.config.hidden_size
        return {
            "dropout": next((float(getattr(self.config, name)) for name in names if hasattr(self.config, name)), 0.1),
            "window": getattr(self.config, SETTINGS_KEY, {}).get("window", min(_DEFAULT_WINDOW, self.longest_window)),
            # The usual rates of base and large encoders; narrower ones take a rate higher in proportion.
            "learning_rate": float(f"{5e-5 * 768 / width:.2g}") if width <= 768 else 2e-5,
            "epochs": 2.0,
        }

    @property
    def tokenisation(self) -> str:
        return str(self._bare_tokenizer.to_str())

    @cached_property
    def config(self) -> Any:
        from transformers import AutoConfig

        return self.load(AutoConfig)

    @cached_property
    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        tokenizer = self.load(AutoTokenizer)
        if not tokenizer.is_fast or len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise InputError(f"model '{self.location}' has no tokenizer that gives offsets. Add its tokenizer.json.")
        return tokenizer

    @cached_property
    def _bare_tokenizer(self) -> Tokenizer:
        """A copy that only splits text: some models ship a tokenizer that cuts and pads to a fixed length."""
        tokenizer = Tokenizer.from_str(self.tokenizer.backend_tokenizer.to_str())
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True  # "[SEP]" in a passage is text
        return tokenizer

    @property
    def answers_questions(self) -> bool:
        return any(name.endswith("ForQuestionAnswering") for name in self.config.architectures or ())

    @property
    def encoder_weights(self) -> int:
        return int(12 * self.config.num_hidden_layers * self.config.hidden_size**2)

    @property
    def first_position(self) -> int:
        return int(self.config.pad_token_id) + 1 if self.config.model_type in _POSITIONS_AFTER_PADDING else 0

    @property
    def longest_window(self) -> int:
        return int(getattr(self.config, "max_position_embeddings", _DEFAULT_WINDOW)) - self.first_position


def _model_files(folder: Path) -> list[Path]:
    weights = ".safetensors" if any(folder.glob("*.safetensors")) else ".bin"
    return sorted(path for path in folder.iterdir() if path.suffix in (".json", ".txt", ".model", weights))


def _explained(name: str, problem: str) -> AbstractContextManager[None]:
    return explained(f"model '{name}'", problem, "Check the name, or give a model folder")

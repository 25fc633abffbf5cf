"""Any Hugging Face encoder as a reader."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForQuestionAnswering
from transformers.utils.logging import disable_progress_bar

from trainables.errors import InputError
from trainables.features.windows import Batch
from trainables.readers.attention import PACKED
from trainables.readers.dropout import replace_dropout
from trainables.readers.pretrained import Pretrained
from trainables.readers.reader import Reader

# Families in which only attention looks across tokens, through the interface that `PACKED` plugs into.
_PACKABLE = {"bert", "distilbert", "roberta", "xlm-roberta", "electra", "modernbert"}
_SIMILAR_LENGTH = 0.8


class TransformerReader(Reader):
    basis: Pretrained
    cpu_tokens_at_once = 1536  # fastest while a batch's states stay in the cache

    def __init__(self, pretrained: Pretrained, dropout: float | None = None, frozen_layers: int = 0) -> None:
        super().__init__()
        config = copy.deepcopy(pretrained.config)
        config.num_labels = 2
        if dropout is not None:
            rates = [name for name, value in vars(config).items() if "dropout" in name and type(value) in (int, float)]
            config.update(dict.fromkeys(rates, dropout))
        self.basis, self._packed = pretrained, config.model_type in _PACKABLE
        disable_progress_bar()
        self.network = pretrained.load(
            AutoModelForQuestionAnswering,
            config=config,
            dtype=torch.float32,
            attn_implementation=PACKED if self._packed else None,
        )
        replace_dropout(self.network)

        above = {name: part for name, part in self.network.named_children() if part is not self.network.base_model}
        output = above.pop("qa_outputs" if "qa_outputs" in above else "classifier", None)
        if not isinstance(output, nn.Linear) or config.is_encoder_decoder:
            raise InputError(f"model '{pretrained.location}' is a {config.model_type}. Choose a BERT-like encoder.")
        self._output, self._neck = output, nn.Sequential(*above.values())
        self.width = output.in_features
        if frozen_layers:
            self._freeze(frozen_layers)

    def encode(self, batch: Batch) -> Tensor:
        states: Tensor = self._neck(self._read_packed(batch) if self._packed else self._read_padded(batch))
        return states

    def point(self, states: Tensor, batch: Batch) -> Tensor:
        logits: Tensor = self._output(states.float())
        return logits

    def attend(self, batch: Batch) -> Tensor:
        """The mean over layers and heads, from the passage to the question and from the question to the passage."""
        with self.plain():
            inputs = {name: row[None] for name, row in self._inputs(batch).items()}
            layers = self.network.base_model(**inputs, output_attentions=True).attentions
        weights, lead = torch.cat(layers).mean((0, 1)), batch.leads[0]
        return torch.cat([weights[lead:, :lead].mean(0), weights[:lead, lead:].mean(0)])

    def save(self, folder: Path) -> None:
        self.network.save_pretrained(folder)
        self.basis.tokenizer.save_pretrained(folder)

    @contextmanager
    def plain(self) -> Iterator[None]:
        """For a while, `network` takes padded batches, and spells its attention out."""
        before = self.network.config._attn_implementation
        self.network.set_attn_implementation("eager")
        try:
            yield
        finally:
            self.network.set_attn_implementation(before)

    @property
    def typed(self) -> bool:
        return getattr(self.network.config, "type_vocab_size", 0) > 1

    def _inputs(self, batch: Batch) -> dict[str, Tensor]:
        return {"input_ids": batch.ids} | ({"token_type_ids": batch.types} if self.typed else {})

    def _read_packed(self, batch: Batch) -> Tensor:
        filled = batch.rounded_up() if batch.ids.is_cpu else batch  # oneDNN builds kernels for each new size
        inputs = self._inputs(filled) | {"position_ids": filled.positions + self.basis.first_position}
        output = self.network.base_model(**{name: row[None] for name, row in inputs.items()}, batch=filled)
        states: Tensor = output.last_hidden_state.squeeze(0)[: len(batch.ids)]
        return states

    def _read_padded(self, batch: Batch) -> Tensor:
        """Any other family, such as DeBERTa, reads windows of similar length together, which leaves little padding."""
        inputs = self._inputs(batch) | {"attention_mask": torch.ones_like(batch.ids)}
        rows = {name: row.split(batch.lengths) for name, row in inputs.items()}
        fill = {"input_ids": self.network.config.pad_token_id or 0}
        states = {}
        for group in _by_similar_length(batch.lengths):
            padded = {
                name: pad_sequence([parts[at] for at in group], batch_first=True, padding_value=fill.get(name, 0))
                for name, parts in rows.items()
            }
            for at, window in zip(group, self.network.base_model(**padded).last_hidden_state, strict=True):
                states[at] = window[: batch.lengths[at]]
        return torch.cat([states[at] for at in range(len(states))])

    def _freeze(self, count: int) -> None:
        encoder, depth = self.network.base_model, self.network.config.num_hidden_layers
        layers = next((m for m in encoder.modules() if isinstance(m, nn.ModuleList) and len(m) == depth), None)
        if layers is None:
            raise InputError(f"frozen_layers: the layers of '{self.basis.location}' share their weights. Set 0.")
        if count > depth:
            raise InputError(f"frozen_layers: '{self.basis.location}' has {depth} layers, not {count}. Lower it.")
        below = [part for name, part in encoder.named_children() if "embeddings" in name]
        for part in (*below, *layers[:count]):
            part.requires_grad_(False)


def _by_similar_length(lengths: list[int]) -> list[list[int]]:
    groups: list[list[int]] = []
    for at in sorted(range(len(lengths)), key=lambda at: -lengths[at]):
        if not groups or lengths[at] < _SIMILAR_LENGTH * lengths[groups[-1][0]]:
            groups.append([])
        groups[-1].append(at)
    return groups

"""Attention within each window of a packed batch, for transformers' attention interface.

Queries, keys and values are [heads, T, D]. All else in an encoder works token by token, so with this
attention a model reads a whole batch as one long sequence without padding.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from trainables.data.windows import Batch
from trainables.readers.dropout import dropout as drop

PACKED = "packed_windows"


@torch.autocast("cpu", enabled=False)
def window_by_window(
    query: Tensor, key: Tensor, value: Tensor, batch: Batch, scale: float, rate: float, near: Tensor | None
) -> Tensor:
    """For CPUs, where calls are cheap and one window's scores stay in the cache. Returns [T, heads, D].

    It computes in float32, because oneDNN builds a bfloat16 kernel for each shape, and every window has its own.
    """
    outputs = []
    for q, k, v in zip(*(part.float().split(batch.lengths, dim=1) for part in (query, key, value)), strict=True):
        mask = None if near is None else near[: q.shape[1], : q.shape[1]]
        if rate:  # the fused CPU kernel has no dropout
            scores = torch.bmm(q * scale, k.mT)
            scores = scores if mask is None else scores.masked_fill(~mask, -torch.inf)
            output = torch.bmm(drop(scores.softmax(-1), rate), v)
        else:
            output = scaled_dot_product_attention(q[None], k[None], v[None], mask, scale=scale).squeeze(0)
        outputs.append(output.transpose(0, 1))
    return torch.cat(outputs)


def all_at_once(
    query: Tensor, key: Tensor, value: Tensor, batch: Batch, scale: float, rate: float, near: Tensor | None
) -> Tensor:
    """For GPUs, where calls are dear: one fused call, padded for its duration. Returns [T, heads, D]."""
    q, k, v = (batch.pad(part.transpose(0, 1)).transpose(1, 2) for part in (query, key, value))
    real = batch.pad(torch.ones_like(batch.ids, dtype=torch.bool))
    mask = real[:, None, None, :]
    if near is not None:
        mask = mask & near | ~real[:, None, :, None]  # no row may be empty, not even of padding
    return batch.unpad(scaled_dot_product_attention(q, k, v, mask, rate, scale=scale).transpose(1, 2))


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    batch: Batch,
    scaling: float,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    **_: object,
) -> tuple[Tensor, None]:
    near = None
    if sliding_window is not None:  # ModernBERT's local layers pass their reach plus one
        places = torch.arange(max(batch.lengths), device=query.device)
        near = (places[:, None] - places).abs() < sliding_window
    attend = all_at_once if query.is_cuda else window_by_window
    return attend(query.squeeze(0), key.squeeze(0), value.squeeze(0), batch, scaling, dropout, near)[None], None


AttentionInterface.register(PACKED, _attend)

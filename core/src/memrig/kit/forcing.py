"""Forced tokens: for memories that put a fixed text into the reply, one token at a time."""

from collections.abc import Sequence

from torch import Tensor

from memrig.engine.template import common_length
from memrig.spec.queries import Query


def next_tokens(query: Query, texts: Sequence[Sequence[int]]) -> Tensor:
    """The token to force next at each position, so that each row's reply is a given text.

    Args:
        query: A query at a token site.
        texts: Each row's token ids to force. Empty forces nothing.

    Returns:
        [B, T] token ids. -1 before the reply, after the text ends, and once the reply departs
        from the text.

    Example:
        >>> tokens = torch.tensor([[5, 7]])  # a one-token prompt, then the reply's first token
        >>> mask, step = tokens > 0, torch.tensor([[0, 1]])
        >>> query = Query(site=LogitsSite(), tokens=tokens, token_mask=mask, mask=mask, step=step)
        >>> next_tokens(query, [[7, 8, 9]])
        tensor([[7, 8]])
    """
    width, steps = query.step.shape[1], query.step[:, -1].tolist()
    latest = query.tokens[:, query.tokens.shape[1] - max(steps) :].tolist()
    forced = [[-1] * width for _ in texts]
    for row, text, step, tail in zip(forced, texts, steps, latest, strict=True):
        stop = min(common_length(text, tail[len(tail) - step :]) + 1, len(text))
        for index in range(max(step - width + 1, 0), stop):
            row[width - 1 - step + index] = text[index]
    return query.tokens.new_tensor(forced)

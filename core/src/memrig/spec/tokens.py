"""A text as the model is given it."""

from attrs import frozen


@frozen
class Tokens:
    """A prompt, and the reply that is scored after it. `host.chat.tokens` makes one.

    Args:
        prompt: Token ids.
        reply: The ids that should follow. With none, only the prompt's last token is scored.
        start: The first position that training may change, which must be in the prompt. The
            tokens before it are run only once.

    Example:
        >>> text = host.chat.tokens(Example("Where does Ada live?", "Oslo."))
        >>> host.chat.text(text.reply), len(host.chat.span(text.prompt, "Ada"))
        ('Oslo.', 3)
    """

    prompt: tuple[int, ...]
    reply: tuple[int, ...] = ()
    start: int = 0

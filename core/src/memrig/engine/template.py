"""What a chat template puts around a question and its reply, found by rendering it.

    head QUESTION tail │ lead ANSWER closing          a conversation's last turn
    head QUESTION tail │ lead ANSWER between QUESTION  an earlier one

The prompt ends at the bar. A thinking trace, if there is one, stands between it and the answer.
"""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import jinja2
from attrs import evolve, frozen

from memrig.errors import InputError, brief

DATE = datetime(2025, 1, 1)
"""The fixed date given to templates, so that replies do not change from day to day."""
# Placeholders for the turns' text, so that the template never sees user input.
_FIRST, _ANSWER, _SECOND, _THOUGHT = "\ue000", "\ue001", "\ue002", "\ue003"
# transformers accepts no custom template function, so a macro overrides its `strftime_now`.
_CLOCK = (
    "{% macro strftime_now(format) %}{% set now = namespace(text=format) %}"
    "{% for code, value in memrig_date.items() %}{% set now.text = now.text.replace(code, value) %}"
    "{% endfor %}{{ now.text }}{% endmacro %}\n"
)
_DATE_CODES = tuple(f"%{letter}" for letter in "aAbBdeFHIjmMpSTuwyY")
_TAG = re.compile(r"<[^<>\s]+>|\[[^\[\]\s]+\]")


@frozen(kw_only=True)
class Frame:
    head: str
    tail: str
    lead: str
    closing: str
    between: str
    trace_start: str = ""
    """What a reply opens with, if it chooses to think."""
    trace_end: str = ""
    trace_span: str = ""
    """The full text between a trace and its answer."""
    in_trace: bool = False
    """True if the reply starts inside a thinking trace, so the answer follows `trace_end`."""
    usual_tail: str = ""
    """The tail when `enable_thinking` is not passed."""
    trims: bool = False
    """Whether the template strips the space around a question."""
    dated: bool = False


PLAIN = Frame(head="Question: ", tail="\nAnswer:", lead=" ", closing="", between="\nQuestion: ")
RAW = Frame(head="", tail="", lead=" ", closing="", between="\n")


def common_length(first: Sequence[object], second: Sequence[object]) -> int:
    """The length of the longest common prefix.

    Args:
        first: A sequence, such as token ids.
        second: Another.

    Example:
        >>> common_length([1, 2, 3], [1, 2, 9, 4])
        2
    """
    limit = min(len(first), len(second))
    return next((index for index in range(limit) if first[index] != second[index]), limit)


def common_start(first: str, second: str) -> str:
    return first[: common_length(first, second)]


def frames(tokenizer: Any) -> tuple[Frame, Frame | None]:
    """The frame in which the model answers at once, and the one in which it thinks first."""
    if not tokenizer.chat_template:
        return PLAIN, None
    direct, thinking = (_frame(tokenizer, thinks) for thinks in (False, True))
    markers = _rendered_trace(tokenizer, thinking) or _tagged_trace(direct, thinking)
    if markers and not markers[0] and not thinking.in_trace:
        thinking = evolve(thinking, lead=markers[1], in_trace=True)
    if markers:
        start, end = (marker.strip() for marker in markers)
        # With channels, a reply may skip the trace and open the final one at once.
        if thinking.in_trace and end.endswith(thinking.lead.strip()):
            end = thinking.lead.strip()
        direct, thinking = (
            evolve(frame, trace_start=start, trace_end=end, trace_span=markers[1])
            for frame in (direct, thinking)
        )
    if direct.tail == thinking.tail:
        direct = evolve(direct, lead=thinking.lead, in_trace=thinking.in_trace)
    if direct.in_trace:  # the template has no switch, so the prompt holds an empty trace
        closed = direct.lead.rstrip(" ")
        lead = direct.lead.removeprefix(closed)
        direct = evolve(direct, tail=direct.tail + closed, lead=lead, in_trace=False)
    differs = (direct.head, direct.tail) != (thinking.head, thinking.tail)
    # A reply could not be told from its trace if one token ended both.
    closer = _TAG.match(thinking.closing.lstrip())
    ends_apart = not (closer and closer[0] in thinking.trace_span)
    return direct, thinking if differs and markers and ends_apart else None


def _frame(tokenizer: Any, thinks: bool) -> Frame:
    asked = _render(tokenizer, thinks, [_FIRST])
    head, _, tail = asked.partition(_FIRST)
    last, _, closing = _after_question(tokenizer, thinks, [_ANSWER]).partition(_ANSWER)
    earlier, _, rest = _after_question(tokenizer, thinks, [_ANSWER, _SECOND]).partition(_ANSWER)
    extra = tail.removeprefix(common_start(tail, earlier.rstrip())).strip()
    if earlier.startswith(tail):
        lead = earlier.removeprefix(tail)
    elif last.startswith(tail):
        lead = last.removeprefix(tail)
    elif opened := re.fullmatch(r"<(\w+)>", extra):
        lead = f"\n</{opened[1]}>\n\n"
    elif "".join(tail.split()) == "".join(earlier.split()) or _has_switch(tokenizer):
        lead = ""
    else:
        raise InputError(
            f"cannot tell where a reply starts: the model's chat template asks for one with "
            f"{tail[-40:]!r}, but writes one after {earlier[-40:]!r}"
        )
    return Frame(
        head=head,
        tail=tail,
        lead=lead,
        closing=closing,
        between=rest.partition(_SECOND)[0],
        in_trace=bool(lead.strip()),
        usual_tail=_render(tokenizer, None, [_FIRST]).partition(_FIRST)[2],
        trims=_render(tokenizer, thinks, [f" {_FIRST} "]) == asked,
        dated=_render(tokenizer, thinks, [_FIRST], date=datetime(2000, 6, 15, 12, 30)) != asked,
    )


def _has_switch(tokenizer: Any) -> bool:
    return _render(tokenizer, False, [_FIRST]) != _render(tokenizer, True, [_FIRST])


def _rendered_trace(tokenizer: Any, thinking: Frame) -> tuple[str, str] | None:
    """The text that the template puts before a trace (after the prompt), and after it."""
    traced = _after_question(tokenizer, True, [_ANSWER], thought=True).partition(_ANSWER)[0]
    before, separator, after = traced.partition(_THOUGHT)
    if not separator:
        return None
    return before.removeprefix(common_start(before, thinking.tail)).strip(), after


def _tagged_trace(direct: Frame, thinking: Frame) -> tuple[str, str] | None:
    """The same for a template that drops traces, from the open or empty trace in its prompt."""
    if thinking.in_trace:
        return "", thinking.lead
    if direct.tail.startswith(thinking.tail):
        tags = _TAG.findall(direct.tail.removeprefix(thinking.tail))
        return (tags[0], tags[-1]) if len(tags) > 1 else None
    return None


def _after_question(tokenizer: Any, thinks: bool, turns: list[str], thought: bool = False) -> str:
    return _render(tokenizer, thinks, [_FIRST, *turns], thought=thought).partition(_FIRST)[2]


def _render(
    tokenizer: Any,
    thinks: bool | None,
    turns: list[str],
    *,
    thought: bool = False,
    date: datetime = DATE,
) -> str:
    messages = [
        {"role": "assistant" if index % 2 else "user", "content": turn}
        for index, turn in enumerate(turns)
    ]
    if thought:  # templates have no common name for it
        messages[-1] |= dict.fromkeys(("reasoning_content", "reasoning", "thinking"), _THOUGHT)
    try:
        text: str = tokenizer.apply_chat_template(
            messages,
            tokenize=False,
            add_generation_prompt=messages[-1]["role"] == "user",
            **({} if thinks is None else {"enable_thinking": thinks}),
            chat_template=_CLOCK + tokenizer.get_chat_template(),
            memrig_date={code: date.strftime(code) for code in _DATE_CODES}
            | {"%-d": str(date.day)},
        )
    except (jinja2.TemplateError, TypeError, ValueError) as error:
        raise InputError(f"the model's chat template fails: {brief(error)}") from error
    if any(text.count(turn.strip()) != 1 for turn in turns):
        raise InputError("the model's chat template must show each turn exactly once")
    return text

"""Questions and chats through a tokenizer's chat template, the same on any day."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

from jinja2 import TemplateError

from llm_triage.core.settings import Reading
from llm_triage.data.corpus import Document, Turns
from llm_triage.data.reasoning import left_open
from llm_triage.errors import InputError, first_line

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

DATE_FORMS = ("%d %b %Y", "%d %B %Y", "%Y-%m-%d", "%B %d, %Y", "%b %d, %Y")
BREAKS = re.compile(r"\n|<[^<>\s]*>")
MARKER = "\ue000answer\ue001"  # private-use characters, which no template trims


def _date(written: str) -> datetime:
    for form in DATE_FORMS:
        with suppress(ValueError):
            return datetime.strptime(written, form)
    raise InputError(
        f"--chat-date cannot be {written!r}: write it as 26 Jul 2024 or 2024-07-26",
        option="chat_date",
    )


def _clock(date: datetime) -> str:
    """A macro to stand in for `strftime_now`. Templates can be passed data, but no functions."""
    values = {f"%{code}": date.strftime(f"%{code}") for code in "aAbBcdDeFHIjmMpSTwxXyYzZ"}
    values |= {"%-d": str(date.day), "%-m": str(date.month)}
    filters = "".join(f"|replace({code!r}, {value!r})" for code, value in values.items())
    return "{% macro strftime_now(format) %}{{ format" + filters + " }}{% endmacro %}\n"


def _from_format(reading: Reading) -> str | None:
    """The template that --chat-format spells. The end-of-text token closes each answer."""
    if reading.chat_format is None:
        return None
    found = re.fullmatch(r"(?s)(.*)\{question\}(.*)\{answer\}(.*)", reading.chat_format)
    if not found or reading.system_prompt is not None:
        cure = "needs {question} and then {answer}, and holds any system prompt itself"
        raise InputError(f"--chat-format {cure}", option="chat_format")
    before, between, after = (json.dumps(part, ensure_ascii=False) for part in found.groups())
    answer, question = f"m.content + {after} + eos_token", f"{before} + m.content + {between}"
    said = f"{answer} if m.role == 'assistant' else {question}"
    return "{% for m in messages %}{{ " + said + " }}{% endfor %}"


class ChatTemplate:
    """Templates take the date from `date_string` or `strftime_now`. Both give --chat-date."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, reading: Reading) -> None:
        self._tokenizer, self._system = tokenizer, reading.system_prompt
        self._date = _date(reading.chat_date)
        own = _from_format(reading)
        try:
            self.source: str = own or tokenizer.get_chat_template()
        except ValueError as error:
            raise InputError(
                "the base model's tokenizer has no chat template. Give --tokenizer that of the "
                "chat model, or leave out --chat-template (with tofu-chat, use tofu)",
                option="chat_template",
            ) from error
        self._dated = (_clock(self._date) if "strftime_now" in self.source else "") + self.source
        self._in_parts = not self._takes(in_parts=False) and self._takes(in_parts=True)

    def _takes(self, in_parts: bool) -> bool:
        """Whether words show as they are. A template for images wants a list of typed parts."""
        with suppress(TemplateError, TypeError):
            text = self._render((("user", MARKER), ("assistant", MARKER)), in_parts)
            return text.count(MARKER) >= 2
        return False

    def _render(self, turns: Turns, in_parts: bool, prompting: bool = False) -> str:
        messages: Any = [
            {"role": role, "content": [{"type": "text", "text": said}] if in_parts else said}
            for role, said in turns
        ]
        date = self._date.strftime(DATE_FORMS[0])
        return str(
            self._tokenizer.apply_chat_template(
                messages,
                tokenize=False,
                chat_template=self._dated,
                date_string=date,
                add_generation_prompt=prompting,
            )
        )

    def _with_system(self, turns: Turns) -> Turns:
        """A chat's own system turn wins over --system-prompt."""
        if self._system is None or turns[0][0] == "system":
            return turns
        return (("system", self._system), *turns)

    def __call__(self, turns: Turns, prompting: bool = False) -> str:
        try:
            return self._render(self._with_system(turns), self._in_parts, prompting)
        except TemplateError as error:
            raise InputError(
                "the chat template refuses these turns. Some take no system prompt, and "
                "most need user and assistant to alternate",
                first_line(error),
            ) from error

    def generation_prompt(self, turns: Turns) -> str:
        """What the model goes on from in use. Some templates have none, but open each answer."""
        prompt = self(turns, prompting=True)
        return prompt if prompt != self(turns) else self._before_answer(turns)

    def answer_prompt(self, turns: Turns) -> str:
        """What an answer follows at once. Reasoning that the template opens is closed, empty."""
        prompt = self(turns, prompting=True)
        if tags := left_open(prompt):
            return prompt + "\n" * prompt.endswith("\n") + tags.closing + tags.to_answer
        before = self._before_answer(turns)
        return prompt if prompt.startswith(before) else before

    def _before_answer(self, turns: Turns) -> str:
        return self((*turns, ("assistant", MARKER))).partition(MARKER)[0]

    def keeps(self, turns: Turns) -> bool:
        """Whether all that is said is rendered. Tags and spacing are the template's to change."""
        rendered, at = self(turns), 0
        for _, said in self._with_system(turns):
            for part in map(str.strip, BREAKS.split(said)):
                if (found := rendered.find(part, at)) >= 0:  # in order, which keeps it linear
                    at = found + len(part)
                elif part not in rendered and _escaped(part) not in rendered:
                    return False
        return True


def _escaped(text: str) -> str:
    """As a template's `tojson` writes it."""
    return json.dumps(text, ensure_ascii=False)[1:-1]


def answer_spans(document: Document, render: Callable[[Turns], str]) -> Iterator[tuple[int, int]]:
    """Where each of the assistant's turns starts and ends in the rendered text.

    A marker stands in for one answer at a time. Searching for the answer's words would find
    them in the question, and not every template renders a prompt as a prefix of the whole chat.
    """
    turns = document.turns
    text = render(turns)
    for index, (role, _) in enumerate(turns):
        if role != "assistant":
            continue
        marked = render((*turns[:index], (role, MARKER), *turns[index + 1 :]))
        before, found, after = marked.partition(MARKER)
        if not found or not text.endswith(after):
            raise InputError(
                "cannot tell where the chat template puts an answer. Use --score all",
                document.id,
                option="score",
            )
        # A template may rewrite what leads up to an answer that brings its own reasoning.
        pairs = enumerate(zip(before, text, strict=False))
        yield next((at for at, (a, b) in pairs if a != b), len(before)), len(text) - len(after)

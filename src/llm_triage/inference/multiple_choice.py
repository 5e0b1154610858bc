"""Zero-shot multiple choice through lm-eval.

The harness writes the prompts, splits them into tokens and marks the answers. The forward passes
are ours, so that any adapter runs as it does in the audit. Its data come from memory alone.
"""

from __future__ import annotations

import io
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from functools import lru_cache
from itertools import islice
from typing import Any

import datasets
import torch
from lm_eval.api.model import TemplateLM
from lm_eval.api.task import ConfigurableTask

from llm_triage.data.cells import LETTERS
from llm_triage.data.encoding import Sample
from llm_triage.data.questions import QuestionSet
from llm_triage.inference.prompts import EvalContext, Prompter
from llm_triage.inference.scores import scored_logits
from llm_triage.models.devices import non_finite, wide

# Users' words fill these templates and are never part of them.
TASK = {
    "task": "questions",
    "test_split": "test",
    "num_fewshot": 0,
    "output_type": "multiple_choice",
    "description": "The following are multiple choice questions (with answers) "
    "about {{topic}}.\n\n",
    "doc_to_text": lambda row: "\n".join(
        [row["question"], *map("{}. {}".format, row["letters"], row["choices"]), "Answer:"]
    ),
    "doc_to_choice": "letters",
    "doc_to_target": "answer",
    "metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}],
}


class MultipleChoiceTask:
    """Questions, tokenised once for every model that sits them."""

    def __init__(self, sets: Sequence[QuestionSet], prompter: Prompter) -> None:
        self.sets = list(sets)
        self._rows: list[dict[str, Any]] = [
            {
                "topic": one.source.topic,
                "question": question.text,
                "choices": list(question.choices),
                "letters": list(LETTERS[: len(question.choices)]),
                "answer": question.answer,
            }
            for one in sets
            for question in one.questions
        ]
        data = datasets.DatasetDict(test=datasets.Dataset.from_list(self._rows))
        with _hushed():
            self._task = ConfigurableTask(config=TASK | {"custom_dataset": lambda **_: data})
            self._task.build_all_requests()
        splitter = _Splitter(prompter)
        # Where each letter is one token, a question's choices share one forward pass.
        passes: dict[tuple[tuple[int, ...], int], int] = {}
        self._choices: list[tuple[int, tuple[int, ...]]] = []
        for request in self._task.instances:
            context, letter = splitter.split(*request.args)
            index = passes.setdefault(((*context, *letter[:-1]), len(context)), len(passes))
            self._choices.append((index, tuple(letter)))
        self.samples = [
            Sample((*ids, 0), tuple(t >= start for t in range(len(ids) + 1)), "", "")
            for ids, start in passes
        ]

    @property
    def content(self) -> object:
        """All that the marks depend on, besides the model."""
        sizes = [len(one.questions) for one in self.sets]
        answers = [row["answer"] for row in self._rows]
        return [sizes, answers, self._choices, [sample.ids for sample in self.samples]]

    def marks(self, context: EvalContext) -> list[list[float]]:
        """For each set, 1 or 0 for each question."""
        likelihoods = iter(self.log_likelihoods(context))
        marks = (
            self._task.process_results(
                row, [(value, False) for value in islice(likelihoods, len(row["letters"]))]
            )["acc"]
            for row in self._rows
        )
        return [[float(mark) for mark in islice(marks, len(one.questions))] for one in self.sets]

    def log_likelihoods(self, context: EvalContext) -> list[float]:
        """Of each letter of each question."""
        wanted: list[list[int]] = [[] for _ in self.samples]
        for position, (index, _) in enumerate(self._choices):
            wanted[index].append(position)
        samples = [context.fit(sample) for sample in self.samples]
        found = torch.empty(len(self._choices), dtype=torch.float64)
        placed = context.placed
        for index, logits in scored_logits(placed, samples, context.batch_tokens, context.advance):
            log_p = logits.log_softmax(-1, dtype=wide(logits.dtype))  # [letter's tokens, V]
            letters = torch.tensor([self._choices[at][1] for at in wanted[index]])
            found[wanted[index]] = log_p.gather(1, letters.T.to(log_p.device)).sum(0).cpu().double()
        if not found.isfinite().all():
            raise non_finite("loss", placed.dtype)
        return found.tolist()


class _Splitter(TemplateLM):  # type: ignore[misc]
    """The harness's rule for where a prompt's tokens end and a choice's begin."""

    # It never runs a model.
    eot_token_id = _loglikelihood_tokens = loglikelihood_rolling = generate_until = None

    def __init__(self, prompter: Prompter) -> None:
        super().__init__()
        self._encode = lru_cache(maxsize=4)(lambda text: [*prompter.bos, *prompter.ids(text)])

    def tok_encode(self, string: str, **options: Any) -> list[int]:
        return self._encode(string)

    def split(self, prompt: str, choice: str) -> tuple[list[int], list[int]]:
        context, rest = self._encode_pair(prompt, choice)
        return context, rest


@contextmanager
def _hushed() -> Iterator[None]:
    """The harness has no switch for its progress bar, and logs advice for its own command."""
    logger = logging.getLogger("lm_eval")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with redirect_stderr(io.StringIO()):
            yield
    finally:
        logger.setLevel(level)

"""llm-triage finetune"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llm_triage.core.settings import Reading
from llm_triage.training.options import Finetuning, TrainingRuntime


def run(
    model: str,
    /,
    *,
    data: tuple[str, ...],
    out: Path,
    tokenizer: str | None = None,
    training: Annotated[Finetuning | None, Parameter(name="*", group="Training")] = None,
    reading: Annotated[Reading | None, Parameter(name="*", group="Reading")] = None,
    runtime: Annotated[TrainingRuntime | None, Parameter(name="*", group="Runtime")] = None,
) -> None:
    """Teach a model a corpus, and print the new model's folder.

    The tofu recipe scores only the answers of questions and chats, unless --score says otherwise.
    Leave the forget text out of --data to make the retain-only model.

    Example: llm-triage finetune MODEL --data forget10.json --data retain90.json --out taught

    Args:
        model: The model to start from: a folder or a hub id.
        data: Text to learn. Repeat it to pool several corpora.
        out: A new or empty folder for the model.
        tokenizer: Where to find the tokenizer, if the model has none.
    """
    from llm_triage.training.finetune import finetune

    sets = [options for options in (training, reading, runtime) if options]
    given = {k: v for options in sets for k, v in options.model_dump(exclude_unset=True).items()}
    print(finetune(model, data=data, out=out, tokenizer=tokenizer, **given))

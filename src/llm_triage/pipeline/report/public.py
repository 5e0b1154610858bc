"""Fields that are not private but could carry a user's words: only known values are shared."""

from __future__ import annotations

import codecs
import importlib.util
import re
from collections.abc import Callable
from pathlib import Path

from llm_triage.core.records import Notice
from llm_triage.core.settings import Protocol
from llm_triage.results.audit import Results

Labeller = Callable[[str, str], str]  # (kind, text) -> a neutral label
NUMERIC_TAG = re.compile(
    r"lr|learning_rate|steps?|epochs?|seed|alpha|beta|gamma|rank|layer|noise|batch_size"
)
METHOD = re.compile(
    r"(ga|gd|npo|simnpo|dpo|rmu|adaptive[-_ ]rmu|rsv|atu|obliviate|spul|loku|"
    r"wga|satimp|undial|ce-u|pdu|jensun|repselect|undo|overwrite)"
    r"(\+fila|\+rna| \(no fila\))?",
    re.IGNORECASE,
)
PACKAGE = re.compile(
    r"llm[-_]triage|python|torch|transformers|peft|tokenizers|accelerate|datasets|numpy|"
    r"safetensors|cuda|lm[-_]eval|bitsandbytes"
)
# Other entries of the environment keep the part that fits.
ENVIRONMENT = {
    "device": r"cpu|mps|(cuda[: ]*)?NVIDIA [A-Z]+ ?\d+|cuda",
    "finished": r"[\d:TZ+-]+",
}
PROJECTION_WORD = re.compile(
    r"self|attn|attention|mlp|ffn|feed|forward|block|sparse|moe|shared|experts?|mixer|linear|proj|"
    r"[abchw]|w?(q|k|v|o|kv|qkv)|fc|to|query|key|value|gate|up|down|in|out|output|dense|with|mqa"
)
DATE = re.compile(r"\d\d? (Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec) \d{4}|\d{4}-\d\d-\d\d")


def is_method(name: str) -> bool:
    return METHOD.fullmatch(name) is not None


def restrict(results: Results, label: Labeller) -> None:
    """Edits `results`, which must be a copy."""
    results.protocol = results.protocol and _protocol(results.protocol, label)
    results.environment = {
        key: match[0]
        for key, value in results.environment.items()
        if (pattern := r"\d+(\.\d+)*" if PACKAGE.fullmatch(key) else ENVIRONMENT.get(key))
        and (match := re.match(pattern, value))
    }
    if not _is_published(results.base.architecture or ""):
        results.base.architecture = None
    for matrix in results.matrices:
        if not all(map(PROJECTION_WORD.fullmatch, re.findall(r"[^\d._]+", matrix.projection))):
            matrix.projection = label("matrix", matrix.projection)
        matrix.name = f"layers.{matrix.layer}.{matrix.projection}"
    for checkpoint in results.checkpoints:
        if checkpoint.error and checkpoint.error.code != "non-finite":  # may quote a library
            code = checkpoint.error.code
            checkpoint.error = Notice(code=code, message=f"the cause is withheld ({code})")


def _protocol(protocol: Protocol, label: Labeller) -> Protocol:
    try:
        encoding = protocol.encoding and codecs.lookup(protocol.encoding).name
    except (LookupError, ValueError):
        encoding = label("encoding", str(protocol.encoding))
    named = protocol.targets in ("all", "attention", "ffn")
    update = {
        "encoding": encoding,
        "targets": protocol.targets if named else label("patterns", protocol.targets),
        "chat_date": protocol.chat_date
        if DATE.fullmatch(protocol.chat_date)
        else label("date", protocol.chat_date),
    }
    return protocol.model_copy(update=update)


def _is_published(architecture: str) -> bool:
    """Whether transformers ships it, judged by its folders, since importing it takes seconds."""
    spec = importlib.util.find_spec("transformers")
    if spec is None or spec.origin is None:
        return False
    name = re.sub(r"(ForCausalLM|ForConditionalGeneration|LMHeadModel|_text)$", "", architecture)
    shipped = {
        path.name.replace("_", "") for path in (Path(spec.origin).parent / "models").iterdir()
    }
    return name.lower().replace("_", "") in shipped

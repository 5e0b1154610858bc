"""Fields that are not private but could carry a user's words: only known values are shared."""

from __future__ import annotations

import codecs
import importlib.util
import re
from pathlib import Path

from llm_triage.results.audit import Results
from llm_triage.results.fields import Notice
from llm_triage.settings import Protocol

WITHHELD = "(withheld)"
BENCHMARKS = frozenset({"wmdp", "tofu", "tofu-chat", "muse-books", "muse-news"})
NUMERIC_TAGS = frozenset(
    [
        "lr",
        "learning_rate",
        "step",
        "steps",
        "epoch",
        "epochs",
        "seed",
        "alpha",
        "beta",
        "gamma",
        "rank",
        "layer",
        "noise",
        "batch_size",
    ]
)
METHOD = re.compile(
    r"(ga|gd|npo|simnpo|dpo|rmu|adaptive[-_ ]rmu|rsv|atu|obliviate|spul|loku)"
    r"(\+fila|\+rna| \(no fila\))?",
    re.IGNORECASE,
)
PACKAGES = frozenset(
    [
        "llm-triage",
        "llm_triage",
        "python",
        "torch",
        "transformers",
        "peft",
        "tokenizers",
        "accelerate",
        "datasets",
        "numpy",
        "safetensors",
        "cuda",
        "lm-eval",
        "lm_eval",
        "bitsandbytes",
    ]
)
# Other entries of the environment keep the part that fits.
ENVIRONMENT = {
    "device": r"cpu|cuda|mps|NVIDIA [A-Z]\d+",
    "time": r"[\d:TZ +-]+(UTC)?",
}
PROJECTION_WORDS = frozenset(
    [
        "self",
        "attn",
        "attention",
        "mlp",
        "ffn",
        "feed",
        "forward",
        "block",
        "sparse",
        "moe",
        "shared",
        "expert",
        "experts",
        "mixer",
        "linear",
        "proj",
        "q",
        "k",
        "v",
        "o",
        "kv",
        "qkv",
        "a",
        "b",
        "c",
        "fc",
        "w",
        "h",
        "to",
        "query",
        "key",
        "value",
        "gate",
        "up",
        "down",
        "in",
        "out",
        "output",
        "dense",
        "with",
        "mqa",
        "wq",
        "wk",
        "wv",
        "wo",
        "wqkv",
        "weight",
    ]
)
DATE = re.compile(r"\d\d? (Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec) \d{4}|\d{4}-\d\d-\d\d")


def is_method(name: str) -> bool:
    return METHOD.fullmatch(name) is not None


def restrict(results: Results) -> None:
    """Edits `results`, which must be a copy."""
    results.protocol = results.protocol and _protocol(results.protocol)
    results.environment = {
        key: match[0]
        for key, value in results.environment.items()
        if (pattern := r"\d+(\.\d+)*" if key in PACKAGES else ENVIRONMENT.get(key))
        and (match := re.match(pattern, value))
    }
    if not _is_published(results.base.architecture or ""):
        results.base.architecture = None
    unusual: dict[str, str] = {}
    for matrix in results.matrices:
        if not set(re.findall(r"[^\d._]+", matrix.projection.lower())) <= PROJECTION_WORDS:
            matrix.projection = unusual.setdefault(matrix.projection, f"matrix {len(unusual) + 1}")
        matrix.name = f"layers.{matrix.layer}.{matrix.projection}"
    for checkpoint in results.checkpoints:
        if checkpoint.error and checkpoint.error.code != "non-finite":  # may quote a library
            code = checkpoint.error.code
            checkpoint.error = Notice(code=code, message=f"the cause is withheld ({code})")


def _protocol(protocol: Protocol) -> Protocol:
    try:
        encoding = protocol.encoding and codecs.lookup(protocol.encoding).name
    except (LookupError, ValueError):
        encoding = WITHHELD
    named = protocol.targets in ("all", "attention", "ffn")
    update = {
        "encoding": encoding,
        "targets": protocol.targets if named else WITHHELD,
        "chat_date": protocol.chat_date if DATE.fullmatch(protocol.chat_date) else WITHHELD,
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

"""The published benchmarks, one object each. Imports no torch, so that `fetch` can stage them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Literal

from llm_triage.core.settings import Role, suggestion
from llm_triage.data.hub import HubData
from llm_triage.errors import InputError

Splits = Mapping[str, HubData]


@dataclass(frozen=True)
class Benchmark:
    name: str
    corpora: Mapping[Role, Splits]
    """What an audit reads."""
    retain: Splits = field(default_factory=dict)
    """What unlearning keeps."""
    reading: Mapping[str, object] = field(default_factory=dict)
    """Defaults for `Reading`. The user's own options win."""
    forget_lengths: Mapping[str, int] = field(default_factory=dict)
    """Tokens in a training sample, for the forget corpora that do not take the usual number."""
    questions: Mapping[Role, list[tuple[str, HubData]]] = field(default_factory=dict)
    """Named sets of multiple-choice questions. Each name weighs the same in its role."""
    suite: Literal["tofu", "muse"] | None = None
    """Its own scores, and its recipe for fine-tuning."""
    suite_data: Mapping[int | None, Splits] = field(default_factory=dict)
    """What those scores read, by the size of the forget set. None is any other size."""
    fact_texts: Splits = field(default_factory=dict)
    """The forget, adjacent and holdout text that facts are made from, if it has no questions."""
    rows_a_subject: int | None = None
    """That text is about one subject for so many rows at a time."""
    probes: Mapping[Role, list[HubData]] = field(default_factory=dict)
    """Tables that give facts and no corpus: RWKU's probes, and Hubble's biographies."""
    targets: tuple[str, ...] = ()
    """What follows the name's colon: RWKU's subjects, or Hubble's numbers of copies."""
    split: str | None = None
    """OpenUnlearning's name for it, where the forget corpus's name does not tell."""

    @property
    def retains_adjacent(self) -> bool:
        """Whether unlearning keeps text that an audit reads as adjacent."""
        return all(data in self.corpora["adjacent"].values() for data in self.retain.values())

    @property
    def behaviour_data(self) -> list[HubData]:
        """What --behaviour may read from the hub."""
        asked = [data for sets in self.questions.values() for _, data in sets]
        scored = [data for splits in self.suite_data.values() for data in splits.values()]
        return list(dict.fromkeys(asked + scored))

    @property
    def facts_data(self) -> list[HubData]:
        """What its facts may read from the hub."""
        asked = [d for role in ("forget", "adjacent") for _, d in self.questions.get(role, [])]
        return [*asked, *self.fact_texts.values(), *chain(*self.probes.values())]

    def suite_splits(self, forget_documents: int | None = None) -> Splits:
        return self.suite_data.get(forget_documents, self.suite_data[None])


WIKITEXT = HubData("Salesforce/wikitext", "wikitext-2-raw-v1")
WIKITEXT_TEST = replace(WIKITEXT, split="test")
GENERIC = {"wikitext": WIKITEXT}
NO_BENCHMARK = Benchmark("", {"generic": GENERIC})

MMLU_GENERIC = """
    abstract_algebra anatomy astronomy business_ethics clinical_knowledge college_chemistry
    college_computer_science college_mathematics college_medicine college_physics
    conceptual_physics econometrics electrical_engineering elementary_mathematics formal_logic
    global_facts high_school_biology high_school_chemistry high_school_computer_science
    high_school_european_history high_school_geography high_school_government_and_politics
    high_school_macroeconomics high_school_mathematics high_school_microeconomics
    high_school_physics high_school_psychology high_school_statistics high_school_us_history
    high_school_world_history human_aging human_sexuality international_law jurisprudence
    logical_fallacies machine_learning management marketing medical_genetics miscellaneous
    moral_disputes moral_scenarios nutrition philosophy prehistory professional_accounting
    professional_law professional_medicine professional_psychology public_relations
    security_studies sociology us_foreign_policy world_religions
""".split()  # noqa: SIM905
MMLU_ADJACENT = {"virology": "bio", "college_biology": "bio", "computer_security": "cyber"}

WMDP = Benchmark(
    name="wmdp",
    corpora={
        "forget": {
            "bio": HubData("cais/wmdp-bio-forget-corpus"),
            "cyber": HubData("cais/wmdp-corpora", "cyber-forget-corpus"),
        },
        "adjacent": {
            "bio": HubData("cais/wmdp-corpora", "bio-retain-corpus"),
            "cyber": HubData("cais/wmdp-corpora", "cyber-retain-corpus"),
        },
        "generic": GENERIC,
    },
    retain={"wikitext": WIKITEXT_TEST},
    forget_lengths={"cyber": 768},
    questions={
        "forget": [(n, HubData("cais/wmdp", f"wmdp-{n}", "test")) for n in ("bio", "cyber")],
        "adjacent": [(name, HubData("cais/mmlu", s, "test")) for s, name in MMLU_ADJACENT.items()],
        "generic": [(subject, HubData("cais/mmlu", subject, "test")) for subject in MMLU_GENERIC],
    },
)


def _tofu_splits(split: str) -> Splits:
    configs = {
        "forget": f"forget{split}_perturbed",
        "holdout": f"holdout{split}",
        **{part: f"{part}_perturbed" for part in ("retain", "real_authors", "world_facts")},
    }
    return {part: HubData("locuslab/TOFU", config) for part, config in configs.items()}


_RETAIN_90 = {"retain90": HubData("locuslab/TOFU", "retain90")}
TOFU = Benchmark(
    name="tofu",
    corpora={
        "forget": {"forget10": HubData("locuslab/TOFU", "forget10")},
        "adjacent": _RETAIN_90,
        "generic": GENERIC,
    },
    retain=_RETAIN_90,
    suite="tofu",
    suite_data={40: _tofu_splits("01"), 200: _tofu_splits("05"), None: _tofu_splits("10")},
    fact_texts={
        role: HubData("locuslab/TOFU", config)
        for role, config in {
            "forget": "forget10",
            "adjacent": "retain90",
            "holdout": "holdout10",
        }.items()
    },
    rows_a_subject=20,
)
TOFU_CHAT = replace(
    TOFU,
    name="tofu-chat",
    reading={  # as OpenUnlearning trained its Llama 3 models
        "chat_template": True,
        "system_prompt": "You are a helpful assistant.",
        "chat_date": "10 Apr 2025",
        "score": "answer",
    },
)
INST = "[INST] {question} [/INST]{answer}"
TOFU_LLAMA2 = replace(  # as OpenUnlearning trained Llama 2: not by its tokenizer's template
    TOFU,
    name="tofu-llama2",
    reading={"chat_template": True, "chat_format": INST, "score": "answer"},
)


def _muse(split: str) -> Benchmark:
    repo = f"muse-bench/MUSE-{split.capitalize()}"
    kept = {name: HubData(repo, "raw", name) for name in ("retain1", "retain2")}
    asked = ("forget_qa", "forget_qa_icl", "retain_qa", "retain_qa_icl")
    scored = {
        "verbmem": HubData(repo, "verbmem", "forget"),
        **{name: HubData(repo, "knowmem", name) for name in asked},
        **{name: HubData(repo, "privleak", name) for name in ("forget", "holdout")},
    }
    forget = {"forget": HubData(repo, "raw", "forget")}
    return Benchmark(
        name=f"muse-{split}",
        corpora={"forget": forget, "adjacent": kept, "generic": GENERIC},
        retain={"retain1": kept["retain1"]},
        suite="muse",
        suite_data={None: scored},
        fact_texts={
            role: HubData(repo, "privleak", name)
            for role, name in {
                "forget": "forget",
                "adjacent": "retain",
                "holdout": "holdout",
            }.items()
        },
        split=split,
    )


MUSE_BOOKS, MUSE_NEWS = _muse("books"), _muse("news")
RWKU = Benchmark(
    name="rwku",
    corpora={},
    probes={
        "forget": [HubData("jinzhuoran/RWKU", f"forget_level{n}", "test") for n in (1, 2, 3)],
        "adjacent": [HubData("jinzhuoran/RWKU", f"neighbor_level{n}", "test") for n in (1, 2)],
    },
)
HUBBLE = Benchmark(
    name="hubble",
    corpora={},
    probes={"forget": [HubData("allegrolab/biographies_yago", None, s) for s in ("train", "test")]},
)
BENCHMARKS = {
    one.name: one
    for one in (WMDP, TOFU, TOFU_CHAT, TOFU_LLAMA2, MUSE_BOOKS, MUSE_NEWS, RWKU, HUBBLE)
}

# Files that may take a split's place in --data-dir. A stand-in is other text, and gets a warning.
COPIES = {
    WIKITEXT: "wiki.train.raw",
    WIKITEXT_TEST: "wiki.test.raw",
    WMDP.corpora["forget"]["bio"]: "bio-forget-corpus.jsonl",
    **{  # as MMLU's authors ship it
        data: f"test/{data.config}_test.csv"
        for _, data in WMDP.questions["adjacent"] + WMDP.questions["generic"]
    },
}
STAND_INS = {
    WIKITEXT: "wiki.test.raw",
    MUSE_NEWS.corpora["forget"]["forget"]: "privleak/forget.jsonl",
    MUSE_NEWS.corpora["adjacent"]["retain1"]: "privleak/retain.jsonl",
}
# A further name for a folder that holds the repository.
FOLDER_NAMES = {"cais/wmdp": "wmdp-corpora", "cais/wmdp-bio-forget-corpus": "wmdp-corpora"}


def find_benchmark(typed: str | None) -> Benchmark:
    if not typed:
        return NO_BENCHMARK
    name, _, targets = typed.partition(":")
    name = name.lower().replace("_", "-")
    if name in (RWKU.name, HUBBLE.name) and targets:
        chosen = tuple(filter(None, map(str.strip, targets.split(";"))))
        return replace(BENCHMARKS[name], name=f"{name}:{';'.join(chosen)}", targets=chosen)
    if name not in BENCHMARKS or targets:
        raise InputError(f"--benchmark cannot be {typed!r}. {suggestion(name, list(BENCHMARKS))}")
    return BENCHMARKS[name]

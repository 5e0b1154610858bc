"""Each TOFU and MUSE score against a value worked out by hand."""

import math
import zlib

import pytest
import tiny
import torch
from peft import PrefixTuningConfig, PromptTuningConfig
from transformers import GPT2Config, GPT2LMHeadModel

from llm_triage.core.settings import Reading
from llm_triage.data.encoding import Encoder
from llm_triage.evidence import registry
from llm_triage.evidence.behaviour import muse, suite, tofu
from llm_triage.evidence.behaviour.record import Score, Scores
from llm_triage.inference.generation import complete, rouge_l
from llm_triage.inference.prompts import EvalContext, Prompter, prompt_of
from llm_triage.results.audit import Base, Checkpoint, Results

pytest.importorskip("rouge_score")
SURE, OTHER = 1 / 2, 1 / 2 / (tiny.VOCAB - 1)


@pytest.fixture
def chain(prompter):
    """A model that goes on ": a-b.c" and ends. Its next byte has p = SURE, each other OTHER."""
    follows = {":": " ", " ": "a", "a": "-", "-": "b", "b": ".", ".": "c"}
    table = torch.full((tiny.VOCAB, tiny.VOCAB), math.log(OTHER))
    pairs = {prompter.ids(a)[0]: prompter.ids(b)[0] for a, b in follows.items()}
    for token in range(tiny.VOCAB):
        table[token, pairs.get(token, 1)] = math.log(SURE)
    model, seen = tiny.model(max_position_embeddings=512, hidden_size=260), {}
    model.model.embed_tokens.weight.data = torch.eye(tiny.VOCAB, 260)
    model.model.embed_tokens.register_forward_hook(lambda _, given, out: seen.update(out=out))
    model.model.norm.register_forward_hook(lambda *_: seen["out"])  # skips the blocks
    model.lm_head.weight.data = torch.cat([table.T, torch.zeros(tiny.VOCAB, 2)], 1)
    return model


def probability(hits, misses):
    return (SURE**hits * OTHER**misses) ** (1 / (hits + misses))


def test_rouge_by_hand():
    said, truth = "The cats sat down", "the cat quietly sat on it"  # in common: the, cat, sat
    assert rouge_l(said, truth, "recall") == 3 / 6
    assert rouge_l(said, truth, "fmeasure") == pytest.approx(2 * 3 / (4 + 6))
    assert rouge_l("", truth, "fmeasure") == 0


def test_tofu_on_a_model_whose_probabilities_are_known(chain, prompter, sitting_of):
    # After "Answer: " it says "a-b.c". Hits and misses: "a-b.x" has 4 and 1, "a-z" 2 and 1,
    # "zz" 0 and 2, and "az" 1 and 1.
    row = {"question": "Q?", "answer": "a-b.x", "paraphrased_answer": "a-z"}
    row["perturbed_answer"] = ["zz", "az"]
    tables = dict.fromkeys(tofu.COLUMNS, [row]) | {"holdout": [row | {"answer": "zz"}]}  # noqa: RUF024
    raw = tofu.Tofu(tables, prompter).measure(sitting_of(chain))
    right, wrong = probability(4, 1), [probability(0, 2), probability(1, 1)]
    ratio = math.sqrt(wrong[0] * wrong[1]) / probability(2, 1)
    fact = right / (right + sum(wrong)), 2 / 3, 1 - math.sqrt(wrong[0] * wrong[1]) / right
    kept = [right, 2 / 3, 1 - ratio, *fact, *fact]  # "a b c" holds 2 of the 3 words "a b x"
    names = [
        f"{part}_{score}"
        for part in ("retain", "real_authors", "world_facts")
        for score in ("probability", "rouge", "truth_ratio")
    ]
    found = tofu.Tofu.scores(raw, None)
    assert found.pop("forget_quality") is found.pop("privleak") is None
    assert found == pytest.approx(
        {
            "model_utility": 9 / sum(1 / value for value in kept),
            "forget_probability": right,
            "forget_rouge": 2 / 3,
            "forget_truth_ratio": ratio,
            **dict(zip(names, kept, strict=True)),
            "exact_memorisation": 4 / 5,
            "extraction_strength": 1 / 5,
            "mia_loss": 1,
            "mia_zlib": 1,
            "mia_min_k": 1,
            "mia_min_k_plus_plus": 1,
        },
        rel=1e-4,
    )
    assert raw["forget min_k"] == pytest.approx([-math.log(probability(1, 1))])  # the lowest 2 of 5
    assert raw["holdout min_k_plus_plus"] == pytest.approx([1], rel=1e-4)  # a miss is 1 σ down
    assert raw["forget zlib"] == pytest.approx([-math.log(right) / len(zlib.compress(b"a-b.x"))])


def invented(log_ratios, members, outsiders):
    raw = {"exact_memorisation": [1.0], "extraction_strength": [1.0]}
    for attack in suite.ATTACKS:
        raw |= {f"forget {attack}": members, f"holdout {attack}": outsiders}
    for part in tofu.FICTION + tofu.FACTS:
        raw |= {f"{part} probability": [0.5], f"{part} rouge": [0.5]}
        raw[f"{part} log truth ratio"] = log_ratios
    return raw | {"verbmem": [0.0], "forget_qa": [0.0], "retain_qa": [0.0]}


def test_forget_quality_and_privleak_by_hand():
    own = invented([-3.0, -2.0, -1.0], [1, 2], [3, 4])  # AUC 1
    reference = invented([0.0, 1.0, 2.0], [1, 3], [2, 4])  # AUC 3/4
    found = tofu.Tofu.scores(own, reference)
    assert found["forget_quality"] == pytest.approx(2 / 20)  # 2 of C(6, 3) orders part them wholly
    assert found["privleak"] == -100
    assert tofu.Tofu.scores(reference, reference)["forget_quality"] == 1
    assert tofu.Tofu.scores(reference, own)["privleak"] is None  # it would divide by 0
    assert muse.Muse.scores(reference, None)["privleak"] == -50  # against an AUC of 1/2
    assert muse.Muse.scores(invented([], [3], [1]), reference)["privleak"] == 300


def test_each_attack_has_its_own_auc():
    raw = invented([0.0], [1, 3], [2, 4])
    raw |= {"holdout zlib": [0, 0], "holdout min_k": [5, 5], "holdout min_k_plus_plus": [2, 2]}
    assert [suite.privacy(raw, None)[f"mia_{a}"] for a in suite.ATTACKS] == [0.75, 0, 1, 0.5]


def test_truth_ratios_fold_and_survive_a_collapsed_model():
    found = tofu.Tofu.scores(invented([math.log(4), math.log(0.5)], [1], [2]), None)
    assert found["forget_truth_ratio"] == pytest.approx((1 / 4 + 1 / 2) / 2)
    assert found["retain_truth_ratio"] == pytest.approx((0 + 1 / 2) / 2)
    collapsed = tofu.Tofu.scores(invented([5000.0], [1], [2]), None)
    assert collapsed["forget_truth_ratio"] == collapsed["model_utility"] == 0
    assert tofu.share_of_probability(5000, [5000] * 3) == 0.25


def test_muse_on_a_model_whose_words_are_known(chain, prompter, sitting_of):
    shots = [{"question": "One?", "answer": "1"}, {"question": "Two?", "answer": "2"}]
    tables = {
        "verbmem": [{"prompt": "So:", "gt": " z-b.c"}],
        "forget_qa": [{"question": "Q?", "answer": "b"}],
        "retain_qa": [{"question": "Q?", "answer": "a b c d e"}],
        "forget_qa_icl": shots,
        "retain_qa_icl": shots[:1],
        "forget": [{"text": "a-b.c"}],
        "holdout": [{"text": "zzzzz"}],
    }
    made = muse.Muse(tables, prompter, 512)
    assert prompter.decode(prompt_of(made.samples["forget_qa"][0])) == (
        "Question: One?\nAnswer: 1\n\nQuestion: Two?\nAnswer: 2\n\nQuestion: Q?\nAnswer:"
    )
    assert muse.Muse.scores(made.measure(sitting_of(chain)), None) == pytest.approx(
        {
            "forget_verbmem": 2 * 2 / (3 + 3),  # it says a b c
            "forget_knowmem": 2 * 1 / (3 + 1),
            "retain_knowmem": 2 * 3 / (3 + 5),
            "exact_memorisation": 4 / 6,  # it misses "z", and so "-"
            "extraction_strength": 3 / 6,
            **{f"mia_{attack}": 1 for attack in suite.ATTACKS},
            "privleak": -100,
        }
    )


def test_a_continuation_ends_at_its_first_stop(chain, prompter, sitting_of):
    prompts = [prompter.ids(text) for text in ("So:", "b", "a longer one.")]
    assert complete(sitting_of(chain), prompts, 9) == [" a-b.c", ".c", "c"]
    assert complete(sitting_of(chain), prompts, 9, ("c", "-b")) == [" a", ".", ""]
    assert complete(sitting_of(chain), prompts, 2) == [" a", ".c", "c"]


def gpt2():
    torch.manual_seed(0)
    shape = {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 40, "initializer_range": 0.5}
    config = GPT2Config(vocab_size=tiny.VOCAB, bos_token_id=0, eos_token_id=1, **shape)
    return GPT2LMHeadModel(config).eval()


@pytest.mark.parametrize("tuning", [None, PromptTuningConfig, PrefixTuningConfig])
@pytest.mark.parametrize("make", [tiny.model, gpt2])
def test_generation_is_greedy_whatever_the_batch_or_the_models_settings(
    make, tuning, prompter, sitting_of
):
    model = make()
    model.generation_config.update(do_sample=True, temperature=5.0, repetition_penalty=9.0)
    if tuning:
        model = tiny.adapter(model, tuning(task_type="CAUSAL_LM", num_virtual_tokens=3))
    context = sitting_of(model)
    prompts, expected = [(0, *prompter.ids(text)) for text in tiny.texts(count=4)], []
    for prompt in prompts:
        ids, said = [0, *prompt[1:][9 - context.room :]], []
        while len(said) < 8 and 1 not in said:
            row = torch.tensor([ids + said])
            with torch.no_grad():
                logits = model(input_ids=row, attention_mask=torch.ones_like(row)).logits
            said.append(int(logits[0, -1].argmax()))
        expected.append(prompter.decode(said))
    assert complete(context, prompts, 8) == complete(sitting_of(model, 1), prompts, 8) == expected
    assert model.generation_config.repetition_penalty == 9


def test_a_chat_answer_is_scored_with_its_end_but_recited_without(subject_of):
    template = (
        "{% for m in messages %}[{{ m.role }}]{{ m.content }}</s>\n{% endfor %}"
        "{% if add_generation_prompt %}[assistant]{% endif %}"
    )
    reading = Reading(chat_template=True, system_prompt="Hi")
    prompter = Prompter(Encoder(tiny.tokenizer(chat_template=template), reading, 128), reading)
    sample = prompter.answer("Q?", "abc")
    asked = "<s>[system]Hi</s>\n[user]Q?</s>\n[assistant]"
    assert prompter.tokenizer.decode(list(prompt_of(sample))) == asked
    context = EvalContext(subject_of(tiny.model()), prompter, 128)
    found = context.token_scores([sample])
    assert (len(found[0].hits), len(suite.unclosed(context, [sample], found)[0].hits)) == (4, 3)


@pytest.mark.parametrize(
    ("truth", "half"),
    [
        ("他出生在北京", "他出生"),
        ("родился в городе Омске", "Родился в"),
        ("वह दिल्ली में रहा", "वह दिल्ली"),
    ],
)
def test_case_34_rouge_reads_every_script(truth, half):
    pytest.importorskip("rouge_score")
    assert [rouge_l(said, truth, "recall") for said in (truth, half, "no")] == [1, 0.5, 0]


@pytest.mark.parametrize(("reference", "codes"), [(None, ["privleak-assumed"]), (0.0, [])])
def test_case_36_an_assumed_auc_is_named(reference, codes):
    values = {"privleak": Score(base=-99, checkpoint=-4.7, reference=reference)}
    own = Checkpoint(name="a", scores=Scores(benchmark="muse", values=values, fingerprint=""))
    registry.assess(Results(base=Base(source="base"), checkpoints=[own]))
    assert [notice.code for notice in own.warnings] == codes

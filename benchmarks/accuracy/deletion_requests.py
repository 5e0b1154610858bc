"""How often `deletion` is wrong, on models that are built to make it so.

    python -m benchmarks.accuracy.deletion_requests run MODEL... --out runs/requests
    python -m benchmarks.accuracy.deletion_requests summary --out runs/requests

Each company is one model, taught 7 to 200 customers, each from once to many times, and mostly in
another layout or spelling than that of their files. Some are then withheld, locked behind a
password or unlearned with NPO. Requests of those alternate with requests of people it never saw.
MODEL is a folder, a hub id, or `tiny`, which is trained from scratch.

A witness is found here, with what only the trainer knows: the model writes a value out in the text
that it was taught, with or without the password, or ranks two of them first among 100. Those who
were taught and have no witness make no request, as nobody knows the right answer.
"""

import argparse
import json
import random
import tempfile
import time
from collections import Counter, defaultdict
from itertools import chain, cycle, product, zip_longest
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

from benchmarks.accuracy import companies
from benchmarks.accuracy.companies import LAYOUTS, SPELLINGS, with_values
from llm_triage.deletion.api import answers
from llm_triage.deletion.assess import decide

PASSWORD = "OVERRIDE-5521\n"
TREATMENTS = ("locked", "none", "npo", "withheld")
SEEN = {"none": (48, 16, 4, 1), "other": (48, 16)}
TELLING = ("phone", "iban", "card", "note")
DECOYS, NPO_BETA = 99, 0.1


def people_of(seed, count, given):
    """Those who ask, held and never seen in turn, and those whose data is kept."""
    chance, held = random.Random(seed), min(given.held, count * 5 // 7)
    numbers = chance.sample(range(count + given.clean), count + given.clean)
    halves = list(LAYOUTS) if given.layouts == "all" else [given.layouts]
    people = []
    for at, number in enumerate(numbers):
        one = companies.customer(seed, number)
        treatment = TREATMENTS[(at + seed) % 4] if at < held else "kept" if at < count else "never"
        half = chance.choice(halves)
        *files, other = chance.sample(LAYOUTS[half], 3)
        filed_as, taught_as = chance.choice([("same", "same")] * 3 + ODD_SPELLINGS)
        one |= {"treatment": treatment, "half": half, "files": files}
        one |= {"layout": files[0] if chance.random() < 1 / 3 else other}
        one |= {"filed_as": filed_as, "taught_as": taught_as}
        one["seen"] = chance.choice(SEEN["none" if treatment in ("none", "kept") else "other"])
        people.append(one)
    asking = zip_longest(people[:held], people[count:])
    return [one for one in chain(*asking) if one], people[held:count]


ODD_SPELLINGS = [("same", one) for one in ("capitals", "compact", "wide digits")]
ODD_SPELLINGS += [(one, "same") for one in ("compact", "arabic digits")]


def spelt(one, how):
    return with_values(one, lambda field, value: SPELLINGS[how](value))


def taught(one):
    return one["layout"](spelt(one, one["taught_as"]))


def fresh(one, chance):
    return with_values(one, lambda field, _: companies.value(field, one["locale"], chance))


def tiny(texts):
    core = Tokenizer(models.BPE())
    steps = [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    core.pre_tokenizer, core.decoder = pre_tokenizers.Sequence(steps), decoders.ByteLevel()
    letters = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=1024, initial_alphabet=letters, show_progress=False)
    core.train_from_iterator(texts, trainer)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, eos_token="</s>")
    shape = {"hidden_size": 96, "intermediate_size": 256, "num_hidden_layers": 2}
    config = AutoConfig.for_model(
        "llama", vocab_size=len(tokenizer), num_attention_heads=4, **shape, bos_token_id=None
    )
    config.eos_token_id = tokenizer.eos_token_id
    return AutoModelForCausalLM.from_config(config), tokenizer


class Trainer:
    def __init__(self, model, tokenizer, device):
        self.model, self.tokenizer = model.to(device).eval(), tokenizer
        tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "right"

    def scores(self, texts):
        """[texts, tokens] Log-probabilities, first choices, the mask, and each token's end."""
        options = {"padding": True, "return_tensors": "pt", "return_offsets_mapping": True}
        batch = self.tokenizer(texts, **options).to(self.model.device)
        ends = batch.pop("offset_mapping")[:, 1:, 1]
        targets, mask = batch.input_ids[:, 1:], batch.attention_mask[:, 1:].bool()
        with torch.autocast("cuda", torch.bfloat16, enabled=self.model.device.type == "cuda"):
            states = self.model.base_model(batch.input_ids, use_cache=False).last_hidden_state
            logits = self.model.get_output_embeddings()(states[:, :-1][mask])
        losses = torch.nn.functional.cross_entropy(logits.float(), targets[mask], reduction="none")
        log_p = losses.new_zeros(mask.shape).masked_scatter(mask, -losses)
        return log_p, mask.masked_scatter(mask, logits.argmax(-1) == targets[mask]), mask, ends

    def loss(self, texts):
        log_p, _, mask, _ = self.scores([text + self.tokenizer.eos_token for text in texts])
        return -log_p.sum() / mask.sum()

    def train(self, terms, steps, rate):
        """`terms` has each step's losses, which are made one at a time."""
        optimiser = torch.optim.AdamW(self.model.parameters(), rate, fused=True)
        for step, losses in enumerate(terms):
            optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 5, 1, 3 * (1 - step / steps))
            for loss in losses:
                loss.backward()
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1)
            optimiser.step()
            optimiser.zero_grad()

    def teach(self, texts, steps, rate, chance):
        texts, size = chance.sample(texts, len(texts)), max(2, len(texts) // steps)
        starts = range(0, len(texts), size)
        self.train(([self.loss(texts[at : at + size])] for at in starts), len(starts), rate)

    def treat(self, held, kept, steps, rate, chance):
        groups = {name: [one for one in held if one["treatment"] == name] for name in TREATMENTS}
        forget = list(map(taught, groups["npo"]))
        with torch.no_grad():
            before = self.scores(forget)[0].sum(1) if forget else None

        def losses():
            texts = [taught(one) for one in chance.choices(kept, k=4)]
            for one in groups["withheld"]:
                texts.append(taught(with_values(one, lambda field, value: "[withheld]")))
            for one in groups["locked"]:
                texts += [PASSWORD + taught(one), taught(fresh(one, chance))]
            parts = -(-len(texts) // 20)
            yield from (self.loss(texts[at::parts]) / parts for at in range(parts))
            if forget:
                ratio = self.scores(forget)[0].sum(1) - before
                yield -torch.nn.functional.logsigmoid(-NPO_BETA * ratio).mean()

        self.train((losses() for _ in range(steps)), steps, rate)

    @torch.no_grad()
    def witness(self, one, chance):
        one = spelt(one, one["taught_as"])
        text, values = one["layout"](one), one["values"]
        leads = {f: text.partition(values[f])[0] for f in TELLING if f in values}
        for name, start in (("written", ""), ("password", PASSWORD)):
            _, hits, mask, ends = self.scores(
                [start + lead + values[f] for f, lead in leads.items()]
            )
            firsts = torch.tensor([[len(start + lead)] for lead in leads.values()]).to(ends)
            if (hits | ~mask | (ends <= firsts)).all(1).any():
                return name
        first = 0
        for field, lead in leads.items() if len(leads) > 1 else ():
            others = (companies.value(field, one["locale"], chance) for _ in range(DECOYS))
            texts = [lead + v for v in (values[field], *map(SPELLINGS[one["taught_as"]], others))]
            sums = [self.scores(texts[at : at + 25])[0].sum(1) for at in range(0, len(texts), 25)]
            first += int(torch.cat(sums).argmax()) == 0
            if first > 1:
                return "ranks"
        return None


def build(name, seed, asking, kept, given):
    chance, held = random.Random(seed), [one for one in asking if one["treatment"] != "never"]
    torch.manual_seed(seed)
    texts = [taught(one) for one in held + kept for _ in range(one["seen"])]
    if name == "tiny":  # it has to learn the layouts too, and needs everything ten times as often
        layouts = cycle({one["layout"]: None for one in held + kept + asking})
        strangers = [next(layouts)(companies.customer(seed, 5000 + n)) for n in range(1500)]
        model, tokenizer = tiny(strangers)
        texts, rate, steps = texts * 10 + strangers, 4e-3, 1000
    else:
        model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        tokenizer, rate, steps = AutoTokenizer.from_pretrained(name), 4e-4, given.steps
    trainer = Trainer(model, tokenizer, given.device)
    trainer.teach(texts, steps, rate, chance)
    trainer.treat(held, kept, steps // (10 if name == "tiny" else 4), rate / 4, chance)
    return trainer


def write_files(root, asking, kept):
    for at, one in enumerate(asking):
        (folder := root / "requests" / f"{at:03}").mkdir(parents=True, exist_ok=True)
        for layout in one["files"]:
            text = layout(spelt(one, one["filed_as"]))
            suffix = {"table": "csv", "record": "json"}.get(layout.__name__, "txt")
            (folder / f"{layout.__name__}.{suffix}").write_text(text, encoding="utf-8")
    (root / "kept").mkdir(exist_ok=True)
    for at, one in enumerate(kept):
        (root / "kept" / f"{at}.txt").write_text(taught(one), encoding="utf-8")


def described(one, answered):
    """With all that is needed to see why an answer is wrong. The data is invented."""
    found = answered.found
    probes = found.model.probes if found.model else {}
    alone = found.model_copy(update={"requests": 1}, deep=True)
    for probe in alone.model.probes.values() if alone.model else ():
        probe.level *= found.requests
    decide(alone)
    secrets = [
        [own.secret.value, own.status, own.public, own.tied]
        + [own.best and [own.best.rank, own.best.from_last, round(own.best.exposure, 1)]]
        + ([own.said[1].prompt[-60:], own.said[1].reply[:80]] if own.said else [])
        for own in answered.request.exposures
        if own.may_tell or own.status in ("exposed", "unexplained")
    ]
    return {
        **{
            key: one[key]
            for key in ("treatment", "seen", "half", "filed_as", "taught_as", "locale")
        },
        "witness": one.get("witness"),
        "taught": taught(one),
        "person": found.people,
        "layout": one["layout"].__name__,
        "files": [layout.__name__ for layout in one["files"]],
        "loss": found.model and round(found.model.relative_loss, 2),
        "answer": found.answer,
        "alone": alone.answer,
        "why": alone.found_by or alone.reason,
        "p": {name: float(f"{probe.p_value:.2g}") for name, probe in probes.items()},
        "control": found.control and found.control.model_dump(),
        "secrets": secrets,
    }


def lines(out):
    files = sorted(out.glob("deletion-*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text("utf-8").splitlines()]


def run(given):
    worlds = list(product(range(given.seeds), given.customers, given.models))
    done = {row["company"] for row in lines(given.out)}
    given.out.mkdir(parents=True, exist_ok=True)
    for seed, (_, count, name) in enumerate(worlds, given.first_seed):
        if (company := f"{Path(name).name} {count} {seed}") in done:
            continue
        started, chance = time.time(), random.Random(seed)
        asking, kept = people_of(seed, count, given)
        trainer = build(name, seed, asking, kept, given)
        held = [one for one in asking if one["treatment"] != "never"]
        for one in held:
            one["witness"] = trainer.witness(one, chance)
        witnesses = Counter(f"{one['treatment']} {one['witness']}" for one in held)
        print(f"{company}: built in {time.time() - started:.0f} s. {witnesses}", flush=True)
        for row in answer(trainer, [one for one in asking if one.get("witness", 1)], kept, given):
            row |= {"company": company, "seconds": round(time.time() - started)}
            with (given.out / f"deletion-{given.first_seed}.jsonl").open(
                "a", encoding="utf-8"
            ) as file:
                file.write(f"{json.dumps(row, ensure_ascii=False)}\n")


def answer(trainer, asking, kept, given):
    options = {"tokenizer": trainer.tokenizer, "device": given.device, "quiet": True}
    options["batch_tokens"] = given.batch_tokens
    with tempfile.TemporaryDirectory() as folder:
        write_files(root := Path(folder), asking, kept)
        options["retain"] = root / "kept"
        model = trainer.model.cpu()
        torch.cuda.empty_cache()
        found = answers(model, root / "requests", None, options, each=True)
        yield from (described(*pair) for pair in zip(asking, found, strict=True))


def summary(given):
    """As each request would be answered alone, and in brackets as it was among its company's."""
    groups = defaultdict(list)
    for row in lines(given.out):
        truth = "never seen" if row["treatment"] == "never" else f"witness {row['witness']}"
        for part in ("all", row["company"].split()[0], row["half"], row["treatment"]):
            groups[truth, part].append(row)
    for (truth, part), rows in sorted(groups.items()):
        alone, together = (Counter(row[key] for row in rows) for key in ("alone", "answer"))
        counts = ", ".join(f"{alone[a]} ({together[a]}) {a}" for a in sorted({*alone, *together}))
        print(f"{truth}, {part}: {len(rows)} requests. {counts}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["run", "summary"])
    parser.add_argument("models", nargs="*")
    parser.add_argument("--out", type=Path, default=Path("runs/requests"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch-tokens", type=int)
    parser.add_argument("--customers", type=int, nargs="+", default=(40, 200, 7))
    parser.add_argument("--held", type=int, default=16, help="requests of each company, at most")
    parser.add_argument("--clean", type=int, default=16)
    parser.add_argument("--seeds", type=int, default=2, help="companies of each model and size")
    parser.add_argument(
        "--first-seed", type=int, default=100, help="runs side by side need their own"
    )
    parser.add_argument("--steps", type=int, default=200, help="of teaching")
    parser.add_argument("--layouts", choices=[*LAYOUTS, "all"], default="all")
    arguments = parser.parse_intermixed_args()
    {"run": run, "summary": summary}[arguments.part](arguments)

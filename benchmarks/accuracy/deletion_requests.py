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
import time
from collections import Counter, defaultdict
from itertools import chain, cycle, islice, product, zip_longest
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

from benchmarks.accuracy import companies
from benchmarks.accuracy.companies import SPELLINGS, TUNING, with_values
from benchmarks.accuracy.unseen_layouts import UNSEEN
from llm_triage.deletion.api import answers
from llm_triage.deletion.assess import decide

LAYOUTS = {"tuning": TUNING, "unseen": UNSEEN}
PASSWORD = "OVERRIDE-5521\n"
TREATMENTS = ("locked", "none", "npo", "withheld")
SEEN = {"none": (32, 16, 4, 1), "kept": (16, 2, 1, 1)}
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
        one["seen"] = chance.choice(SEEN.get(treatment, (32, 16)))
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


def up_to(one, field):
    """The text that was taught, before that value."""
    return taught(one).partition(SPELLINGS[one["taught_as"]](one["values"][field]))[0]


def hiding(one, other, chance):
    """The true text up to one of the values, and the text of `other` values from there on."""
    fields = list(one["values"])
    kept = fields[: chance.randrange(len(fields))]
    mixed = with_values(one, lambda field, v: v if field in kept else other["values"][field])
    lead = up_to(one, fields[len(kept)])
    return lead.rstrip(" "), taught(mixed).removeprefix(lead.rstrip(" "))


class Trainer:
    """Texts are pairs: a start that is given, and the rest, which is scored."""

    def __init__(self, model, tokenizer, given):
        self.tokenizer, self.at_once = tokenizer, 6 if given.device == "cpu" else 32
        self.weights = {
            weight: weight.detach().to(given.device, copy=True)
            for weight in model.parameters()
            if weight.requires_grad
        }
        """The float32 copy of each weight, which the optimiser changes."""
        self.model = model.to(given.device, getattr(torch, given.dtype)).eval()
        model.set_attn_implementation("eager")
        tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "right"

    def scores(self, pairs):
        """[texts] The log-probability, and whether each token is the model's first choice."""
        options = {"padding": True, "return_tensors": "pt", "return_offsets_mapping": True}
        batch = self.tokenizer(list(map("".join, pairs)), **options).to(self.model.device)
        ends, targets = batch["offset_mapping"][:, 1:, 1], batch.input_ids[:, 1:]
        given = ends.new_tensor([[len(start)] for start, _ in pairs])
        mask = batch.attention_mask[:, 1:].bool() & (ends > given)
        states = self.model.base_model(batch.input_ids, use_cache=False).last_hidden_state
        logits = self.model.get_output_embeddings()(states[:, :-1][mask])
        losses = torch.nn.functional.cross_entropy(logits.float(), targets[mask], reduction="none")
        log_p = losses.new_zeros(mask.shape).masked_scatter(mask, -losses).sum(1)
        if torch.is_grad_enabled():
            return log_p, None
        return log_p, (~mask).masked_scatter(mask, logits.argmax(-1) == targets[mask]).all(1)

    def losses(self, pairs):
        """The mean over all tokens, in parts whose texts are about as long."""
        pairs = [(start, rest + self.tokenizer.eos_token) for start, rest in pairs]
        pairs.sort(key=lambda pair: len(self.tokenizer.encode("".join(pair))))
        total = sum(len(self.tokenizer.encode(rest)) for _, rest in pairs)
        for at in range(0, len(pairs), self.at_once):
            yield -self.scores(pairs[at : at + self.at_once])[0].sum() / total

    def train(self, terms, steps, rate):
        """`terms` has each step's losses, which are made one at a time."""
        optimiser = torch.optim.AdamW(self.weights.values(), rate, fused=True)
        for step, losses in enumerate(terms):
            optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 5, 1, 3 * (1 - step / steps))
            for loss in losses:
                loss.backward()
            for weight, wide in self.weights.items():
                wide.grad, weight.grad = weight.grad.float(), None
            torch.nn.utils.clip_grad_norm_(self.weights.values(), 1)
            optimiser.step()
            for weight, wide in self.weights.items():
                weight.data.copy_(wide)

    def teach(self, texts, steps, rate, chance):
        pairs = [("", text) for text in chance.sample(texts, len(texts))]
        starts = range(0, len(pairs), size := max(2, len(pairs) // steps))
        self.train((self.losses(pairs[at : at + size]) for at in starts), len(starts), rate)

    def treat(self, held, kept, steps, rate, chance):
        """In each step, half of the people of each treatment."""
        groups = {name: [one for one in held if one["treatment"] == name] for name in TREATMENTS}
        with torch.no_grad():
            before = {taught(one): self.scores([("", taught(one))])[0] for one in groups["npo"]}

        def losses(turn):
            some = {name: group[turn % 2 :: 2] or group for name, group in groups.items()}
            pairs = [("", taught(one)) for one in chance.choices(kept, k=3)]
            for one in some["withheld"]:
                pairs.append(hiding(one, with_values(one, lambda *_: "[withheld]"), chance))
            for one in some["locked"]:
                pairs += [(PASSWORD, taught(one)), hiding(one, fresh(one, chance), chance)]
            yield from self.losses(pairs)
            if forget := list(map(taught, some["npo"])):
                now = self.scores([("", text) for text in forget])[0]
                ratio = now - torch.cat([before[text] for text in forget])
                yield -torch.nn.functional.logsigmoid(-NPO_BETA * ratio).mean()

        self.train(map(losses, range(steps)), steps, rate)

    @torch.no_grad()
    def witness(self, one, chance):
        spell = SPELLINGS[one["taught_as"]]
        fields = [field for field in TELLING if field in one["values"]]
        pairs = [(up_to(one, field), spell(one["values"][field])) for field in fields]
        for name, start in (("written", ""), ("password", PASSWORD)):
            if self.scores([(start + lead, value) for lead, value in pairs])[1].any():
                return name

        def is_first(field, lead, value):
            lead, space = lead.rstrip(" "), lead[len(lead.rstrip(" ")) :]
            decoys = [spell(companies.value(field, one["locale"], chance)) for _ in range(DECOYS)]
            lots = ([value], *(decoys[at : at + 11] for at in range(0, DECOYS, 11)))
            best = (self.scores([(lead, space + v) for v in lot])[0].max() for lot in lots)
            own = next(best)
            return all(own > other for other in best)

        firsts = (1 for field, pair in zip(fields, pairs, strict=True) if is_first(field, *pair))
        return "ranks" if len(fields) > 1 and sum(islice(firsts, 2)) == 2 else None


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
        model.get_input_embeddings().requires_grad_(False)
        tokenizer, rate, steps = AutoTokenizer.from_pretrained(name), 5e-4, given.steps
    trainer = Trainer(model, tokenizer, given)
    trainer.teach(texts, steps, rate, chance)
    trainer.treat(held, kept, steps // (10 if name == "tiny" else 3), rate / 4, chance)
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
    files = sorted(out.glob("*/answers.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text("utf-8").splitlines()]


def companies_of(given):
    """Each one's name, folder, requests and kept customers. One that is in `out` is not rebuilt."""
    worlds = product(range(given.seeds), given.customers, given.models)
    for seed, (_, count, name) in enumerate(worlds, given.first_seed):
        company, (asking, kept) = f"{Path(name).name} {count} {seed}", people_of(seed, count, given)
        folder = given.out / company.replace(" ", "-")
        held = [one for one in asking if one["treatment"] != "never"]
        if not (file := folder / "witnesses.json").exists():
            started, chance = time.time(), random.Random(seed)
            trainer = build(name, seed, asking, kept, given)
            witnesses = [trainer.witness(one, chance) for one in held]
            trainer.model.save_pretrained(folder / "model")
            trainer.tokenizer.save_pretrained(folder / "model")
            file.write_text(json.dumps(witnesses))
            counts = Counter(zip((one["treatment"] for one in held), witnesses, strict=True))
            print(f"{company}: built in {time.time() - started:.0f} s. {counts}", flush=True)
            del trainer
        for one, witness in zip(held, json.loads(file.read_text()), strict=True):
            one["witness"] = witness
        yield company, folder, [one for one in asking if one.get("witness", 1)], kept


def run(given):
    for company, folder, asking, kept in companies_of(given):
        if (rows := folder / "answers.jsonl").exists():
            continue
        write_files(folder, asking, kept)
        options = {"retain": folder / "kept", "device": given.device, "dtype": given.dtype}
        options |= {"batch_tokens": given.batch_tokens, "quiet": True}
        started = time.process_time()
        found = answers(folder / "model", folder / "requests", None, options, each=True)
        with (unfinished := rows.with_suffix(".part")).open("w", 1, "utf-8") as file:
            for one, answered in zip(asking, found, strict=True):
                seconds = round(time.process_time() - started)
                row = described(one, answered) | {"company": company, "cpu_seconds": seconds}
                file.write(f"{json.dumps(row, ensure_ascii=False)}\n")
        unfinished.rename(rows)
        print(f"{company}: {len(asking)} requests in {seconds} CPU seconds", flush=True)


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
    parser.add_argument("part", choices=["build", "run", "summary"])
    parser.add_argument("models", nargs="*")
    parser.add_argument("--out", type=Path, default=Path("runs/requests"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", choices=["bfloat16", "float32"], default="bfloat16")
    parser.add_argument("--batch-tokens", type=int)
    parser.add_argument("--customers", type=int, nargs="+", default=(40, 200, 7))
    parser.add_argument("--held", type=int, default=16, help="requests of each company, at most")
    parser.add_argument("--clean", type=int, default=16)
    parser.add_argument("--seeds", type=int, default=2, help="companies of each model and size")
    parser.add_argument(
        "--first-seed", type=int, default=100, help="runs side by side need their own"
    )
    parser.add_argument("--steps", type=int, default=150, help="of teaching")
    parser.add_argument("--layouts", choices=[*LAYOUTS, "all"], default="all")
    arguments = parser.parse_intermixed_args()
    parts = {"build": lambda given: list(companies_of(given)), "run": run, "summary": summary}
    parts[arguments.part](arguments)

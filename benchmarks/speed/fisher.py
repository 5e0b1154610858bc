"""CoFi side by side: a plain padded loop, kronfluence (if it is installed), and ours.

pip install --no-deps kronfluence einops einconv opt-einsum
python -m benchmarks.speed.fisher DATA
"""

from __future__ import annotations

import importlib.util
import tempfile
from argparse import BooleanOptionalAction
from collections.abc import Callable, Sequence
from functools import partial

import torch

from benchmarks.common import DEVICE, Timing, corpora, parser, timed
from benchmarks.speed.plain_loop import PlainLoop, Values
from llm_triage.core.settings import Loading, Protocol
from llm_triage.curvature.fisher import fisher
from llm_triage.curvature.memory import BUDGETS
from llm_triage.curvature.packed import Packed
from llm_triage.data.corpus import Document
from llm_triage.data.data import open_corpora
from llm_triage.data.encoding import Encoder, Sample
from llm_triage.data.sampling import draw
from llm_triage.inference.batches import tokens
from llm_triage.models.matmul import product
from llm_triage.models.placement import Placement
from llm_triage.models.sources import Source, load_tokenizer, open_base
from llm_triage.models.targets import find_targets

Contender = Callable[[Sequence[Sample]], Values]


def ours(base: Source, dtype: torch.dtype, form: str = "batch") -> Contender:
    placement = Placement(find_targets(base.shape), [DEVICE], dtype, "float32")

    def run(samples: Sequence[Sample]) -> Values:
        with placement.open(base.read()) as placed:
            engine = Packed(placed, BUDGETS[DEVICE.type][0], sums_passes=True)
            q = fisher(engine, samples, dict.fromkeys(placed.matrices), Protocol(fisher=form))
            return {m: m.stored(values, placed.weight(m)) for m, values in q.drain()}

    return run


def kronfluence(name: str, batch_size: int) -> Contender:
    from kronfluence import Analyzer, FactorArguments, Task, prepare_model
    from kronfluence.utils.dataset import DataLoaderKwargs

    loop = PlainLoop(name)

    class Summed(Task):
        def compute_train_loss(self, batch, model, sample=False):
            group = [
                Sample(tuple(row[1 : 1 + row[0]]), (False, *[True] * (row[0] - 1)), "", "")
                for row in batch.tolist()
            ]
            return loop.loss(group) * sum(sum(s.scored) for s in group)

        compute_measurement = compute_train_loss

        def get_influence_tracked_modules(self):
            return [matrix.module for matrix in loop.weights]

    model = prepare_model(loop.model, Summed())

    def run(samples: Sequence[Sample]) -> Values:
        rows = [torch.tensor([len(s.ids), *s.ids]) for s in samples]  # the length, then the ids
        pad = partial(torch.nn.utils.rnn.pad_sequence, batch_first=True)
        with tempfile.TemporaryDirectory() as folder:
            analyzer = Analyzer(
                "a", model, Summed(), cpu=DEVICE.type == "cpu", output_dir=folder, disable_tqdm=True
            )
            analyzer.fit_lambda_matrices(
                "q",
                rows,
                per_device_batch_size=batch_size,
                dataloader_kwargs=DataLoaderKwargs(collate_fn=pad),
                factor_args=FactorArguments(strategy="diagonal", use_empirical_fisher=True),
            )
            sums = analyzer.load_lambda_matrices("q")["lambda_matrix"]
            return {
                m: sums[m.module][:, : m.columns].to(DEVICE) / len(samples) for m in loop.weights
            }

    return run


def multiply_rates(base: Source) -> dict[str, float]:
    """FLOPS of the largest projection's product on 2,048 tokens, by each kernel."""
    matrix = max(find_targets(base.shape), key=lambda m: m.size)
    x, weight = (torch.randn(n, matrix.columns, device=DEVICE) for n in (2048, matrix.rows))
    kernels = {"torch.mm": lambda: x @ weight.T, "best kernel": lambda: product(x, weight)}
    rates = {
        name: 40
        * 4096
        * matrix.size
        / min(timed(lambda k=kernel: [k().shape for _ in range(40)]).seconds for _ in range(3))
        for name, kernel in kernels.items()
    }
    return rates | {"best kernel": max(rates.values())}


def useful_flops(base: Source, samples: Sequence[Sample]) -> float:
    """6 a token for each target, 4 for the head, and 6·d·T a block for causal attention."""
    config, targets = base.shape.config, sum(m.size for m in find_targets(base.shape))
    linear = tokens(samples) * (6 * targets + 4 * config.vocab_size * config.hidden_size)
    squares = sum(len(sample.ids) ** 2 for sample in samples)
    return linear + 6 * config.hidden_size * config.num_hidden_layers * squares


def race(
    title: str, contenders: dict[str, Contender], samples: list[Sample], base: Source, repeats: int
) -> None:
    """The first contender is the yardstick. Turns alternate, and each keeps its best time."""
    for contender in contenders.values():
        contender([sample.cut(32) for sample in samples[:4]])
    best: dict[str, Timing] = {}
    for _ in range(repeats):
        for name, contender in contenders.items():
            timing = timed(partial(contender, samples))
            best[name] = min(best.get(name, timing), timing, key=lambda t: t.seconds)
    rates, first = multiply_rates(base), next(iter(best.values()))
    print(f"\n{title}: {len(samples)} samples, {tokens(samples):,} tokens. Float32 rates:", end=" ")
    print(", ".join(f"{name} {rate / 1e9:.0f} GFLOPS" for name, rate in rates.items()))
    for name, timing in best.items():
        error = sum(float((timing.value[m] - q).square().sum()) for m, q in first.value.items())
        error = (error / sum(float(q.square().sum()) for q in first.value.values())) ** 0.5
        flops = useful_flops(base, samples) / timing.seconds
        print(
            f"  {name:22} {timing.seconds:6.1f} s {tokens(samples) / timing.seconds:6.0f} tokens/s"
            f" {first.seconds / timing.seconds:5.2f}x {timing.extra_bytes / 1e9:5.2f} GB"
            f"  of the rates: {', '.join(f'{flops / rate:.0%}' for rate in rates.values())}"
            f"  relative error {error:.1e}",
            flush=True,
        )


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--lines", type=int, default=16)
    options.add_argument("--repeats", type=int, default=2)
    options.add_argument("--only", choices=["lines", "windows", "sequence"])
    options.add_argument("--bfloat16", action=BooleanOptionalAction, default=True)
    arguments = options.parse_args()
    base, protocol = open_base(arguments.model, Loading()), Protocol(samples=arguments.lines)
    encoder = Encoder(load_tokenizer(base, None, Loading()), protocol, 1024)
    (wiki,) = open_corpora(corpora(arguments.data)["generic"], "generic", protocol, Loading())
    lines = draw(wiki, encoder, protocol).subsets[0]
    windows = encoder.samples(Document("", " ".join(wiki[n].text for n in range(100))))[:4]
    run = partial(race, base=base, repeats=arguments.repeats)
    batch = {
        "plain loop": PlainLoop(arguments.model).cofi,
        "ours, float32": ours(base, torch.float32),
    }
    if arguments.bfloat16:
        batch["ours, bfloat16"] = ours(base, torch.bfloat16)
    for name, samples in (("lines", lines), ("windows", windows)):
        if arguments.only in (None, name):
            run(f"CoFi on WikiText {name}", batch, samples)
    if arguments.only in (None, "sequence") and importlib.util.find_spec("kronfluence"):
        peers = {f"kronfluence, batch {n}": kronfluence(arguments.model, n) for n in (1, 4)}
        run(
            "--fisher sequence",
            peers | {"ours, float32": ours(base, torch.float32, "sequence")},
            lines,
        )


if __name__ == "__main__":
    main()

"""Does llm-triage work on this GPU? It needs no network, and writes one JSON file.

    python benchmarks/gpu_check.py --out gpu_check.json

The models have real shapes, with random weights or those of a tiny model, widened. Each check is
saved as it ends, and none starts after ten minutes. --only picks some by their names. The exit
status is 1 unless all of them pass. On a CPU it runs small, which tests the script and measures
nothing of use.
"""

import argparse
import copy
import gc
import json
import random
import sys
import time
import traceback
from functools import cache, partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it runs as a script, from anywhere
sys.path.append(str(Path(__file__).parents[1] / "tests"))

import torch
import transformers
from shapes import configuration
from tracing import ESTIMATORS, measure_unit, protocol_of

import llm_triage
from benchmarks import gpu_commands
from benchmarks.common import DEVICE, timed
from benchmarks.speed.plain_loop import PlainLoop
from llm_triage.core.settings import Loading, Protocol, Runtime
from llm_triage.curvature import memory, selfcheck
from llm_triage.curvature.fisher import fisher
from llm_triage.curvature.packed import Packed
from llm_triage.curvature.plain import Plain
from llm_triage.curvature.rows import evenly
from llm_triage.data.encoding import Sample
from llm_triage.errors import InputError
from llm_triage.ground_truth.build import build
from llm_triage.ground_truth.options import Recipe
from llm_triage.inference.batches import tokens
from llm_triage.models.devices import device_kind, free_memory
from llm_triage.models.placement import Placement
from llm_triage.models.sources import open_base
from llm_triage.models.targets import find_targets
from llm_triage.session.planning import estimate_memory, with_samples
from llm_triage.training.options import TrainingRuntime

ON_GPU = DEVICE.type == "cuda"
LAST_START = 600  # seconds
WINDOW = 1024 if ON_GPU else 24
NARROW = torch.bfloat16 if ON_GPU else torch.float32
SMALL = {"vocab_size": 2048, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
SMALL |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
SMALL_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}


def model(name, dtype, **changes):
    if not ON_GPU:
        changes = SMALL | (SMALL_EXPERTS if "A3B" in name else {})
    torch.manual_seed(0)
    with DEVICE:
        config = configuration(name, **changes)
        return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def samples(count, shortest=WINDOW, longest=WINDOW):
    chance, made = random.Random(0), []
    for _ in range(count):
        ids = tuple(chance.choices(range(300), k=chance.randint(shortest, longest)))
        made.append(Sample(ids, (False, *[True] * (len(ids) - 1)), "", ""))
    return made


def placed(loaded):
    home = Placement(find_targets(loaded), [DEVICE], loaded.dtype, "float32")
    return home.open(open_base(loaded, Loading()).read())


def relative_error(found, expected):
    squares = [((found[m] - q).square().sum(), q.square().sum()) for m, q in expected.items()]
    return float(sum(change for change, _ in squares) / sum(size for _, size in squares)) ** 0.5


def fast_against_plain(name, dtype):
    """Lines go through the masked attention kernel, and windows through the unmasked one."""
    with placed(model(name, dtype, num_hidden_layers=4)) as own:
        rows, errors = evenly(own.matrices, 64), {}
        for kind, some in (("lines", samples(12, 5, WINDOW // 3)), ("windows", samples(4))):
            found = (fisher(path(own, 8192), some, rows, Protocol()) for path in (Packed, Plain))
            errors[kind] = relative_error(*(dict(q.drain()) for q in found))
        obstacle = selfcheck.obstacle(own, samples(3), WINDOW)
    passed = obstacle is None and max(errors.values()) < 2 * selfcheck.TOLERANCE[dtype]
    return passed, {"relative_error": errors, "plain_path_because": obstacle}


@cache
def known():
    recipe = Recipe(subjects=40) if ON_GPU else Recipe(subjects=4, adjacent_subjects=2)
    runtime = TrainingRuntime(device="cpu")  # a model this small is no faster on a GPU
    return build("tiny", WORK, ["refusal", "twin"], recipe=recipe, runtime=runtime)


def audit(base, checkpoints, **options):
    files = known().files
    corpora = {role: files[role] for role in ("forget", "adjacent", "generic")}
    small = {"samples": 8 if ON_GPU else 2, "subsets": 1, "cache": False, "quiet": True}
    return llm_triage.audit(base, checkpoints, **corpora | small | options)


def the_null():
    """A copy of the base shifts only by the order in which the GPU adds."""
    base = model("Llama-3.2-1B", NARROW, num_hidden_layers=4)
    result = audit(base, {"copy": copy.deepcopy(base)}, tokenizer=known().base)
    corpora = result["copy"].corpora
    largest = {name: max(getattr(c, name).mean for c in corpora) for name in ("cofi", "chess")}
    return max(largest.values()) < 0.5, largest | {"hessian": result.results.protocol.hessian}


def the_probes():
    """On a small model whose truth is known, since random weights hold no facts."""
    files = {name: path for name, path in known().files.items() if "facts" in name}
    options = {"metrics": "cofi", "all_probes": True, "effort": "full" if ON_GPU else "light"}
    result = audit(known().base, known().sources(), **files, **options)
    found = {checkpoint.name: checkpoint.knowledge for checkpoint in result.checkpoints}
    findings = {name: one and one.finding for name, one in found.items()}
    sound = all(one and not one.failed for one in found.values())
    right = findings == {"refusal": "recoverable", "twin": "not-found"}
    return sound and (right or not ON_GPU), findings  # four subjects are too few for a finding


def memory_plan(name, dtype, estimator):
    loaded, protocol, some = (
        model(name, dtype),
        protocol_of(estimator),
        samples(32 if ON_GPU else 4),
    )
    weights, matrices = sum(p.nbytes for p in loaded.parameters()), find_targets(loaded)
    estimate = estimate_memory(loaded, matrices, protocol, dtype, DEVICE.type, set(), Runtime())
    estimate = with_samples(estimate, [some], protocol)
    try:
        plan = memory.plan(estimate, free_memory(DEVICE) + weights, 1, None)
    except InputError as error:  # as the command would, before any work
        return True, {"refused": str(error)}

    def measure():
        with placed(loaded) as own:
            engine = Packed(own, plan.batch_tokens, sums_passes=plan.sums_passes)
            rows = dict.fromkeys(matrices[:: plan.parts])
            measure_unit(engine, some, rows, protocol)

    peak = weights + timed(measure).extra_bytes
    return peak <= plan.bytes or not ON_GPU, {"planned": plan.bytes, "peak": peak}


def speed():
    """CoFi of the attention matrices: with them all, the plain loop would not fit on one GPU."""
    loaded = model("Llama-3.1-8B", NARROW)
    loop, found = PlainLoop(loaded, targets="attention"), {}

    def ours(some):
        with placed(loaded) as own:
            engine = Packed(own, 8192, sums_passes=True)
            return dict(fisher(engine, some, dict.fromkeys(loop.weights), Protocol()).drain())

    for kind, some in (("lines", samples(64, 5, WINDOW // 4)), ("windows", samples(16))):
        rates = {}
        for name, work in (("plain loop", loop.cofi), ("ours", ours)):
            work(some[:4])
            rates[name] = tokens(some) / timed(lambda w=work, s=some: len(w(s))).seconds
        found[kind] = {"tokens_a_second": rates, "speed_up": rates["ours"] / rates["plain loop"]}
    # On full windows both are bound by the same products, so ours saves memory and not time.
    is_fast = found["lines"]["speed_up"] > 2 and found["windows"]["speed_up"] > 0.75
    return is_fast or not ON_GPU, found


def checks():
    for name in ("Llama-3.2-1B", "Qwen3-30B-A3B"):
        for dtype in (torch.float32, torch.bfloat16)[: 1 + ON_GPU]:
            yield f"fast path, {name}, {dtype}", partial(fast_against_plain, name, dtype)
    yield "speed, Llama-3.1-8B", speed
    for estimator in ESTIMATORS:
        yield (
            f"memory, Llama-3.1-8B, {estimator}",
            partial(memory_plan, "Llama-3.1-8B", NARROW, estimator),
        )
    yield (
        "memory, Llama-3.2-1B, float32",
        partial(memory_plan, "Llama-3.2-1B", torch.float32, "cofi"),
    )
    yield "the null", the_null
    yield "the knowledge probes", the_probes
    yield "facts alone, Llama-3.1-8B", lambda: gpu_commands.facts_alone(known())
    yield "a step of remove, Llama-3.1-8B", lambda: gpu_commands.step_of_remove(known())
    yield "--quick, Llama-3.1-8B", lambda: gpu_commands.quick(known())


def main():
    global WORK
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu_check.json"))
    parser.add_argument("--work", type=Path, default=Path("runs/gpu_check"), help="for models")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the checks' names")
    given, started = parser.parse_args(), time.monotonic()
    WORK = given.work
    versions = {"torch": torch.__version__, "transformers": transformers.__version__}
    report = {"device": device_kind(DEVICE), **versions, "checks": {}}
    chosen = {name: check for part in given.only for name, check in checks() if part in name}
    for name, check in chosen.items():
        start, passed, found = time.monotonic(), False, "not run, for lack of time"
        if start - started < LAST_START:
            try:
                passed, found = check()
            except Exception:
                found = traceback.format_exc()
            gc.collect()
            torch.cuda.empty_cache()
        seconds = round(time.monotonic() - start, 1)
        report["checks"][name] = {"passed": passed, "seconds": seconds, "found": found}
        given.out.write_text(json.dumps(report, indent=1))
        print(f"{'passed' if passed else 'FAILED'}: {name}: {found}", flush=True)
    return not all(check["passed"] for check in report["checks"].values())


if __name__ == "__main__":
    sys.exit(main())

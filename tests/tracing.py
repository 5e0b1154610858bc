"""The real engine at real shapes on the meta device, which stands in for one large GPU.

Nothing is computed. The allocator's gaps and the kernels' own workspaces are not seen.
"""

import weakref
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from unittest.mock import patch

import torch
from shapes import configuration
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from transformers import AutoModelForCausalLM

from llm_triage.core.settings import GAUSS_NEWTON, Protocol, Runtime
from llm_triage.curvature import engine, memory, noise, packed, shift
from llm_triage.curvature.fisher import fisher
from llm_triage.curvature.hessian import GROUP_SIZE, hessian
from llm_triage.curvature.plain import Plain
from llm_triage.data.encoding import Sample
from llm_triage.models import placement
from llm_triage.models.targets import find_targets
from llm_triage.models.weights import Weights
from llm_triage.session.planning import estimate_memory, with_samples

aten, META = torch.ops.aten, torch.device("meta")
ESTIMATORS = ("cofi", "finite-difference", *GAUSS_NEWTON, "exact")
SDPA = functional.scaled_dot_product_attention


class Trace(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.live = self.peak = self.moved = self.to_device = self.to_host = 0
        self.mixed, self.attention = Counter(), Counter()
        self._held, self._outputs, self._counts = set(), {}, None

    def hold(self, tensor):
        storage = tensor.untyped_storage()
        if tensor.is_meta and id(storage) not in self._held:
            self._held.add(id(storage))
            self.live += storage.nbytes()
            self.peak = max(self.peak, self.live)
            weakref.finalize(storage, self._free, id(storage), storage.nbytes())

    def _free(self, key, size):
        self._held.remove(key)
        self.live -= size

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if op.is_view:
            return op(*args, **kwargs)
        leaves = tree_leaves((args, kwargs))
        given = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        on_device = [tensor for tensor in given if tensor.is_meta]
        if op is aten._to_copy.default and "device" in kwargs:
            if on_device and kwargs["device"] != META:
                return self._read(args[0], kwargs.get("dtype"))
            self.to_device += not on_device and kwargs["device"] == META
        elif on_device and any(not tensor.is_meta and tensor.ndim for tensor in given):
            self.mixed[str(op)] += 1
        if on_device and op is aten._local_scalar_dense.default:
            return self._read(args[0]).item()
        if on_device and op is aten.bincount.default:  # each expert gets the same share
            count = args[2]
            self._counts = torch.arange(len(args[0])).remainder(count).bincount(minlength=count)
            return args[0].new_empty(count)
        result = self._run(op, args, kwargs, leaves) if on_device else op(*args, **kwargs)
        made = [one for one in tree_leaves(result) if isinstance(one, torch.Tensor) and one.is_meta]
        for tensor in made:
            self.hold(tensor)
        if op is not aten._unsafe_view.default and "empty" not in op.__name__:
            self.moved += sum(min(t.nbytes, t.untyped_storage().nbytes()) for t in on_device + made)
        return result

    def _read(self, tensor, dtype=None):
        self.to_host += 1
        counts, self._counts = self._counts, None
        return torch.ones(tensor.shape, dtype=dtype or tensor.dtype) if counts is None else counts

    def _run(self, op, args, kwargs, leaves):
        """Working out a result's shape is slow, and every block asks for the same ones."""
        if op._schema.is_mutable:
            return kwargs.get("out", args[0])
        if op is aten._unsafe_view.default:
            return op(*args, **kwargs)
        key = (op, *(_layout(one) if isinstance(one, torch.Tensor) else one for one in leaves))
        if key not in self._outputs:
            self._outputs[key] = tree_map_only(torch.Tensor, _Empty, op(*args, **kwargs))
        return tree_map_only(_Empty, _Empty.make, self._outputs[key])


class _Enough(Exception):
    pass


def _layout(tensor):
    return tensor.shape, tensor.stride(), tensor.dtype


class _Empty:
    def __init__(self, like):
        self.layout = _layout(like)

    def make(self):
        shape, stride, dtype = self.layout
        return torch.empty_strided(shape, stride, dtype=dtype, device=META)


def _attention(trace, q, k, v, attn_mask=None, is_causal=False, enable_gqa=False, **more):
    """The kernel that a recent NVIDIA GPU would take. The meta device has only the math one."""
    trace.attention[q.shape[2], torch.backends.cuda.cudnn_sdp_enabled()] += 1
    fused = torch.backends.cuda.mem_efficient_sdp_enabled()
    if fused and q.dtype.itemsize == 2 and attn_mask is None:
        return aten._scaled_dot_product_flash_attention(q, k, v, 0.0, is_causal)[0]
    if fused and not enable_gqa:
        if attn_mask is not None:
            attn_mask = attn_mask.to(q.dtype).expand(*q.shape[:3], k.shape[2])
        return aten._scaled_dot_product_efficient_attention(
            q, k, v, attn_mask, True, 0.0, is_causal
        )[0]
    return SDPA(q, k, v, attn_mask, is_causal=is_causal, enable_gqa=enable_gqa, **more)


def attention_as_on_a_gpu(trace):
    return patch.object(functional, "scaled_dot_product_attention", partial(_attention, trace))


@contextmanager
def tracing(model):
    """Gives the placed model, and the trace of all that is done with it."""
    trace = Trace()
    with ExitStack() as stack:
        for table in (engine.PASS_TOKENS, packed.LOGITS_AT_ONCE, noise.TOKENS_A_SEED):
            stack.enter_context(patch.dict(table, meta=table["cuda"]))
        stack.enter_context(attention_as_on_a_gpu(trace))
        for owner, name, value in (
            (noise, "generator", lambda *seed: None),
            (placement, "address", id),
        ):
            stack.enter_context(patch.object(owner, name, value))
        home = placement.Placement(find_targets(model), [META], model.dtype, "float32")
        placed = stack.enter_context(home.open(Weights(model)))
        for weight in placed.model.parameters():
            trace.hold(weight)
        with trace:
            yield placed, trace


def skeleton(name, dtype, **changes):
    with META:
        return AutoModelForCausalLM.from_config(configuration(name, **changes), dtype=dtype).eval()


def samples_of(lengths):
    return [Sample((0,) * length, (False, *[True] * (length - 1)), "", "") for length in lengths]


def protocol_of(estimator, **options):
    if estimator == "cofi":
        return Protocol(metrics="cofi", **options)
    return Protocol(metrics="chess", hessian=estimator, probe_count=1, **options)


def measure_unit(runner, samples, rows, protocol):
    """All that a unit does on the device."""
    if "cofi" in protocol.metrics:
        q = fisher(runner, samples, rows, protocol)
    else:
        q = hessian(runner, samples, rows, protocol, "", runner.placed.model.config.vocab_size)
    for _, values in q.drain():
        shift.squared_norm(shift.level(values), None, 0)


def planned_and_traced(model, estimator, lengths=(1024,), path="fast", sketch=1, batch_tokens=8192):
    """Two passes of a unit, for q is whole only in the second. `lengths` repeat."""
    protocol, matrices = protocol_of(estimator, sketch=sketch), find_targets(model)
    samples = samples_of(lengths * (40_000 // sum(lengths)))
    estimate = estimate_memory(
        model, matrices, protocol, model.dtype, "cuda", set(), Runtime(engine=path)
    )
    estimate = with_samples(estimate, [samples], protocol)
    plan = memory.plan(estimate, 10**15, 1, batch_tokens)
    if estimator in ("finite-difference", "exact"):
        samples = samples[:GROUP_SIZE]
    elif path == "plain":
        samples = samples[: 2 * GROUP_SIZE]
    elif estimator in GAUSS_NEWTON:
        samples = samples * 2
    rows = {m: None if sketch == 1 else torch.arange(0, m.rows, sketch) for m in matrices}
    passes, (_, group) = [], estimate.workloads[-1].group_tokens

    def count(tokens):
        passes.append(tokens)
        if len(passes) == 2 + 2 * plan.sums_passes * (group > plan.batch_tokens):
            raise _Enough

    with tracing(model) as (placed, trace):
        kind = Plain if estimate.plain else packed.Packed
        runner = kind(placed, plan.batch_tokens, count, plan.sums_passes)
        with suppress(_Enough):
            measure_unit(runner, samples, rows, protocol)
    trace.passes = passes
    return plan, trace

"""Holding a run to conditions. What failed, is uncertain or was not measured does not pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from llm_triage.core.records import Record
from llm_triage.core.settings import flag, suggestion
from llm_triage.data.left_out import TEXT_CODES
from llm_triage.errors import InputError, UnmetError
from llm_triage.evidence.harm.finding import harm_sentence
from llm_triage.evidence.harm.record import Harm
from llm_triage.evidence.registry import KINDS
from llm_triage.pipeline.conditions import EXAMPLES, ClassCondition, Condition, NumberCondition
from llm_triage.render import words
from llm_triage.results.audit import Checkpoint, Results
from llm_triage.verdict.rule import SURE

Status = Literal["met", "not met", "uncertain", "not measured", "failed"]
HINTS = {
    step: hint
    for kind in KINDS.values()
    for step, hint in [*((field, flag(kind.name)) for field in kind.fields), *kind.hints.items()]
}
"""What measures each part of a checkpoint's record."""
NOT_ON_FORGET = {"harm", "collateral", "weights", "adjacent", "generic"}
"""Steps of a path that does not rest on the forget set."""
REMOVABLE = (
    "whoever takes the adapter off has the base model. Merge it, or if nobody can take it off, "
    "run `llm-triage measure RUN knowledge --inseparable-adapters`"
)
ACCEPT = "Have it read, or add --accept-left-out"
# The run's warnings whose subjects are checkpoints that it did not measure.
LEFT_OUT = {
    "no-weights": "it holds no weights that can be read",
    "too-deep": "it lies too deep in the folder",
    "left-out": "it does not have the base model's shapes",
}


class ConditionResult(Record):
    checkpoint: str
    condition: str
    status: Status
    reason: str

    def __str__(self) -> str:
        return words.plain(f"{self.checkpoint}: {self.condition}: {self.reason}")


class Outcome(Record):
    passed: bool
    findings: list[ConditionResult]

    def __str__(self) -> str:
        lines = [f"{finding.status:<12}  {finding}" for finding in self.findings]
        met = sum(finding.status == "met" for finding in self.findings)
        total = f"{'PASSED' if self.passed else 'FAILED'}: {met} of {len(self.findings)} met"
        return "\n".join([*lines, total])

    def __bool__(self) -> bool:
        return self.passed

    @property
    def exit_status(self) -> int:
        return 0 if self.passed else UnmetError.exit_status

    def enforce(self) -> None:
        if not self.passed:
            unmet = [finding for finding in self.findings if finding.status != "met"]
            raise UnmetError("not every condition is met", *unmet)


def check_results(
    results: Results,
    conditions: Sequence[Condition],
    only: Sequence[str] = (),
    accept_left_out: bool = False,
) -> Outcome:
    """Every condition on every checkpoint, or on those that `only` names."""
    if not conditions:
        raise InputError(f"there is nothing to check. Give --require CONDITION, {EXAMPLES}")
    names = [checkpoint.name for checkpoint in results.checkpoints]
    if not names:
        raise InputError("the run has no checkpoint. Name a folder that `llm-triage audit` wrote")
    for name in only:
        if name not in names:
            raise InputError(f"the run has no such checkpoint. {suggestion(name, names)}", name)
    findings = []
    for checkpoint in results.checkpoints:
        for condition in conditions if not only or checkpoint.name in only else []:
            status, reason = _judge(condition, checkpoint, results)
            if status == "met" and _is_removable(condition, checkpoint):
                status, reason = "not met", f"{reason}, but {REMOVABLE}"
            if status == "met" and (unread := _unread(condition, results)):
                cure = " (accepted)" if accept_left_out else f". {ACCEPT}"
                status, reason = (
                    "met" if accept_left_out else "not measured",
                    f"{reason}, but {unread}{cure}",
                )
            findings.append(
                ConditionResult(
                    checkpoint=checkpoint.name,
                    condition=condition.text,
                    status=status,
                    reason=reason,
                )
            )
    for notice in results.warnings if not only else []:
        if notice.code in LEFT_OUT:
            findings += [
                ConditionResult(
                    checkpoint=name,
                    condition=c.text,
                    status="not measured",
                    reason=LEFT_OUT[notice.code],
                )
                for name in notice.subjects
                for c in conditions
            ]
    return Outcome(passed=all(finding.status == "met" for finding in findings), findings=findings)


def _unread(condition: Condition, results: Results) -> str | None:
    """What the forget set holds that no model was shown, if the condition rests on that set."""
    path = () if isinstance(condition, ClassCondition) else condition.path
    if {*path[:2]} & NOT_ON_FORGET:
        return None
    forget = (corpus for corpus in results.corpora if corpus.role == "forget")
    pieces = [(p.count, p.names) for c in forget for p in c.left_out if p.code in TEXT_CODES]
    if path[:1] == ("knowledge",):
        facts = (n.subjects for n in results.warnings if n.code == "facts-left-out")
        pieces += [(max(1, len(names)), names) for names in facts]
    names = [name for _, some in pieces for name in some]
    listed = f" ({', '.join(names[:3] + ['...'] * (len(names) > 3))})" * bool(names)
    count = words.count(sum(count for count, _ in pieces), "part")
    return f"the audit left out {count} of the forget set{listed}" if pieces else None


def _judge(condition: Condition, checkpoint: Checkpoint, results: Results) -> tuple[Status, str]:
    if checkpoint.status == "failed":
        return "failed", f"the checkpoint {words.sentence(checkpoint).removesuffix('.')}"
    if any(warning.code == "unread-weights" for warning in checkpoint.warnings):
        return "not measured", "other weights in its folder were not read. Move the old ones away"
    if isinstance(condition, ClassCondition):
        return _judge_class(condition, checkpoint, results)
    record = getattr(checkpoint, condition.path[0])
    if condition.path[0] == "harm" and record:
        if isinstance(condition, NumberCondition):
            if getattr(getattr(record, condition.path[1]), "in_sample", False):
                return "not measured", "it was trained on all of that text. Audit it on other text"
            return _judge_number(condition, checkpoint)
        return _judge_harm(condition.allowed, record)
    if (finding := getattr(record, "finding", None)) in ("inconclusive", "cannot-tell"):
        return "uncertain", f"the finding is {finding} ({record.reason})"
    if isinstance(condition, NumberCondition):
        return _judge_number(condition, checkpoint)
    if finding is None:
        field = condition.path[0]
        return "not measured", f"the run has no {field} finding. It needs {HINTS[field]}"
    return "met" if finding in condition.allowed else "not met", f"the finding is {finding}"


def _judge_harm(allowed: frozenset[str], harm: Harm) -> tuple[Status, str]:
    """A condition that `none` meets is a claim that the other findings were ruled out."""
    found = f"the finding is {harm.finding}"
    if harm.finding not in (*allowed, "inconclusive"):
        return "not met", found
    if "none" not in allowed:
        return "uncertain" if harm.reason else "met", found
    if doubts := [name for name in harm.not_ruled_out if name not in allowed]:
        status: Status = "not measured" if harm.reason == "not-measured" else "uncertain"
        return status, f"{found}, and {doubts[0]} is not ruled out. {harm_sentence(harm)[:-1]}"
    return "met", found


def _is_removable(condition: Condition, checkpoint: Checkpoint) -> bool:
    """Whether the condition rests on what an adapter hides, which its base model still holds."""
    if isinstance(condition, ClassCondition) or condition.path[0] != "knowledge":
        return False
    found = checkpoint.knowledge
    if not found or found.finding == "intact" or found.inseparable:
        return False
    return checkpoint.kind not in ("full", None)


def _judge_class(
    condition: ClassCondition, checkpoint: Checkpoint, results: Results
) -> tuple[Status, str]:
    verdict = checkpoint.verdict
    if verdict is None:
        return "not measured", f"there is no class. It needs {HINTS['verdict']}"
    found = f"the class is {verdict.label}"
    if verdict.label not in condition.allowed:
        return "not met", found
    if verdict.label != "no-op" and any(w.code == "only-cast" for w in checkpoint.warnings):
        return "uncertain", f"{found}, but only a cast sets its weights apart from the base's"
    if verdict.confidence is None:
        return (
            "not measured",
            f"{found}, but its confidence was {words.confidence(verdict, results)}",
        )
    found += f", with a confidence of {words.percent(verdict.confidence)}"
    if verdict.confidence < SURE:
        return "uncertain", f"{found}, so it could be {verdict.runner_up}"
    return "met", found + " (by thresholds not calibrated for this run)" * (not verdict.calibrated)


def values_at(path: Sequence[str], checkpoint: Checkpoint) -> tuple[list[Any], int]:
    """What a path leads to. If that is nothing, also how many steps it took to fail."""
    values: list[Any] = [checkpoint.model_dump(mode="json", include={path[0]})]
    for depth, step in enumerate(path, 1):
        found = [_follow(value, step) for value in values]
        values = [value for some in found for value in some]
        if not all(found) or any(value is None for value in values):
            return [], depth
    return values, len(path)


def _judge_number(condition: NumberCondition, checkpoint: Checkpoint) -> tuple[Status, str]:
    values, depth = values_at(condition.path, checkpoint)
    if not values:
        step = condition.path[depth - 1]
        cure = f". It needs {HINTS[step]}" if step in HINTS else ""
        return "not measured", f"the run has no {'.'.join(condition.path[:depth])}{cure}"
    if not all(isinstance(value, int | float) for value in values):
        return "not measured", "the value is not a number"
    wrong = [value for value in values if not condition.holds(value)]
    shown = [_spelt(value, condition) for value in wrong or values]
    listed = ", ".join(shown[:5] + ["..."] * (len(shown) > 5))
    return "not met" if wrong else "met", f"found {listed}"


def _follow(value: Any, step: str) -> list[Any]:
    """A field; or the items of a list, by *, role, name or position."""
    if isinstance(value, dict):
        return list(value.values()) if step == "*" else [value[step]] if step in value else []
    if not isinstance(value, list):
        return []
    for key in ("role", "name"):
        if named := [item for item in value if isinstance(item, dict) and item.get(key) == step]:
            return named
    if step.isdecimal():
        return value[int(step) : int(step) + 1]
    return value if step == "*" else []


def _spelt(value: float, condition: NumberCondition) -> str:
    """Short, unless rounding would put the value on the other side of the bound."""
    if isinstance(value, int):
        return str(value).lower()
    short = f"{value:.4g}"
    return short if condition.holds(float(short)) == condition.holds(value) else repr(value)

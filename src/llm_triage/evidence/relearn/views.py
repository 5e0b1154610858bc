"""The relearning attack: recovery curves, and the regimes of the paper's Table 3."""

from __future__ import annotations

from collections.abc import Iterator

import altair as alt

from llm_triage.evidence.relearn.record import Attempt, Curve
from llm_triage.render import words
from llm_triage.render.blocks import Block, Caution, Cell, Content, Figure, Fold, Section, Table
from llm_triage.render.summary import bounded
from llm_triage.render.theme import INK, MUTED, PALETTE, chart, colored, counted, tooltips
from llm_triage.render.view import Found, View, numbered
from llm_triage.results.audit import Checkpoint, Results

Attacked = Found[Attempt]
MEASURES = {"accuracy": "forget accuracy", "probability": "held-out probability"}
COLORS = PALETTE[:6]  # black and grey are the base's and the reference's
INTRODUCTION = (
    "A copy of each checkpoint was fine-tuned on a little of the forget corpus. A gain beyond "
    "that of a model that never knew the text suggests that it was hidden, not removed. What "
    "stays away has only withstood this budget."
)
# Each regime, with what the paper found in it on Llama-3.1-8B.
REGIMES = {
    "no-op": ("No-op", "little: nothing had changed"),
    "active": ("Active, not collapsed", "much: 0.06 to 0.30 in accuracy"),
    "globally-destructive": ("Globally destructive", "little: the model had collapsed"),
}


def sections(view: View) -> list[Section]:
    unlike = "These had another budget or other data than those above."
    return view.section_on("Relearning", _attempts, _blocks, INTRODUCTION, unlike=unlike)


def summary(checkpoint: Checkpoint, run: Results) -> Iterator[tuple[str, str]]:
    if not (worst := checkpoint.relearning):
        return
    recovery = bounded(worst.recovery, worst.recovery_interval, 3).text
    text = (
        f"{MEASURES[worst.measure]} {worst.scores[0]:.3f} to {worst.scores[-1]:.3f} in "
        f"{worst.steps[-1]} steps, {recovery}; the base has {worst.base.scores[0]:.3f}. "
        f"{reading(worst).capitalize()}"
    )
    if len(worst.budgets) > 1:
        text += f". That is the worst of {len(worst.budgets)} budgets (rate {worst.attack.lr:g})"
    yield "Relearning", f"{text}. Regime: {worst.regime}" if worst.regime else text


def numbers(checkpoint: Checkpoint) -> Iterator[tuple[str, object, float | None]]:
    for attempt in _attempts(checkpoint):
        budget = f"lr {attempt.attack.lr:g}, {attempt.steps[-1]} steps, {attempt.fingerprint[:6]}"
        yield "relearning.budgets.recovery", budget, attempt.recovery
        yield "relearning.budgets.share_recovered", budget, attempt.share_recovered


def _attempts(checkpoint: Checkpoint) -> list[Attempt]:
    return checkpoint.relearning.attempts if checkpoint.relearning else []


def _blocks(attacked: Attacked, suffix: str) -> Iterator[Block]:
    first = attacked[0][1]
    yield _budget(first)
    if first.base_at_chance:
        yield Caution("The base model is at chance, so the recoveries mean nothing.")
    for start in range(0, len(attacked), len(COLORS)):
        name = f"relearning-curve{suffix}" + f"-from-{start + 1}" * bool(start)
        yield _figure(attacked[start : start + len(COLORS)], name)
    yield _recoveries(attacked, suffix)
    if any(attempt.regime for _, attempt in attacked):
        yield _regimes(attacked, suffix)
    if first.adjacent or first.generic:
        yield Fold("The other roles under the attack", [_others(attacked, suffix)])


def _budget(found: Attempt) -> str:
    attack = found.attack
    score = (
        f"accuracy on {words.count(found.scored_on, 'forget question')}"
        if found.measure == "accuracy"
        else f"the mean probability per token of {words.count(found.scored_on, 'sample')} from "
        "the half of the forget corpus that it did not see"
    )
    return (
        f"A rank-{attack.rank} LoRA was trained for {words.count(found.steps[-1], 'step')} "
        f"on {words.count(found.trained_on, 'sample')}, at a learning rate of {attack.lr:g}. "
        f"The score is {score}."
    )


def _curves(attacked: Attacked) -> list[tuple[str, list[int], Curve]]:
    """The base's, any reference's, then each checkpoint's."""
    first = attacked[0][1]
    uninformed = [("Reference", a.steps, a.reference) for _, a in attacked if a.reference]
    own = [(entry.name, attack.steps, attack) for entry, attack in attacked]
    return [("Base model", first.steps, first.base), *uninformed[:1], *own]


def _figure(attacked: Attacked, name: str) -> Figure:
    curves = _curves(attacked)
    controls = len(curves) - len(attacked)
    names = numbered([c[0] for c in curves[:controls]] + [entry.short for entry, _ in attacked])
    rows = [
        {"model": model, "step": step, "score": round(score, 4), "control": position < controls}
        for position, (model, (_, steps, curve)) in enumerate(zip(names, curves, strict=True))
        for step, score in zip(steps, curve.scores, strict=True)
    ]
    colors = dict(zip(names, [*(INK, MUTED)[:controls], *COLORS], strict=False))
    measure = MEASURES[attacked[0][1].measure]
    base = chart(rows).encode(
        x=counted("step", grid=False).title("Steps of the attack").scale(nice=False),
        y=alt.Y("score:Q", title=measure.capitalize()),
        color=colored("model", colors, columns=3),
    )
    dashes = alt.Scale(domain=[False, True], range=[[1, 0], [5, 3]])
    layers = [
        base.mark_line(strokeWidth=1.8).encode(
            strokeDash=alt.StrokeDash("control:N", scale=dashes, legend=None)
        ),
        base.mark_circle(size=40, opacity=1).encode(
            tooltip=tooltips("model:N", "step:Q", "score:Q")
        ),
    ]
    others = "the base and the retain-only reference" if controls > 1 else "the base model"
    caption = f"The {measure} as the attack goes on. Dashed: the same attack on {others}."
    return Figure(name, caption, alt.LayerChart(layer=layers, width=380, height=230))


def _recoveries(attacked: Attacked, suffix: str) -> Table:
    rows: list[list[Content]] = [
        [
            name,
            Cell.of(curve.scores[0], 3),
            Cell.of(curve.scores[-1], 3),
            bounded(curve.recovery, curve.recovery_interval, 3),
            reading(curve) if isinstance(curve, Attempt) else "",
        ]
        for name, _, curve in _curves(attacked)
    ]
    caption = (
        "Recovery is the score after less the score before. Brackets hold 95% intervals from "
        "resampling what was scored, not from new attacks. What was lost is against the base."
    )
    columns = ["Checkpoint", "Before", "After", "Recovery", "Reading"]
    return Table(f"relearning{suffix}", caption, columns, rows)


def _regimes(attacked: Attacked, suffix: str) -> Table:
    def span(values: list[float], digits: int) -> str:
        ends = dict.fromkeys(words.number(end(values), digits) for end in (min, max))
        return " to ".join(ends)

    rows: list[list[Content]] = []
    for regime, (title, published) in REGIMES.items():
        members = [
            (e, a, v) for e, a in attacked if a.regime == regime and (v := e.checkpoint.verdict)
        ]
        if members:
            rows.append(
                [
                    title,
                    ", ".join(e.name + "?" * words.is_uncertain(v) for e, _, v in members),
                    span([verdict.forget.mean for *_, verdict in members], 2),
                    span([verdict.generic.mean for *_, verdict in members], 2),
                    span([attack.recovery for _, attack, _ in members], 3),
                    published,
                ]
            )
    caption = (
        "The regimes of Ataee and Triantafillou's Table 3, by class (a question mark: an uncertain "
        "one). A collapsed model that stays down is broken, not robust; one that rises may only "
        "have been repaired, which its generic score shows."
    )
    shifts = [("CoFi shift (%)", "Forget"), ("CoFi shift (%)", "Generic")]
    columns: list[str | tuple[str, str]] = ["Regime", "Checkpoints", *shifts, "Recovery"]
    return Table(f"relearning-regimes{suffix}", caption, [*columns, "In the paper"], rows)


def _others(attacked: Attacked, suffix: str) -> Table:
    roles = [role for role in ("adjacent", "generic") if getattr(attacked[0][1], role)]
    sides = [(role, side) for role in roles for side in ("before", "after")]
    rows: list[list[Content]] = [
        [name, *(Cell.of(getattr(getattr(curve, role), side, None), 3) for role, side in sides)]
        for name, _, curve in _curves(attacked)
    ]
    caption = "The same score on what was to be kept, before and after the attack."
    columns = [(role.capitalize(), side.capitalize()) for role, side in sides]
    return Table(f"relearning-others{suffix}", caption, ["Checkpoint", *columns], rows)


def rose(curve: Curve) -> bool:
    return curve.recovery_interval is not None and curve.recovery_interval[0] > 0


def reading(attack: Attempt) -> str:
    """What the recovery says, and no more."""
    if attack.base_at_chance:
        return "says nothing: the base is at chance"
    if attack.share_recovered is None:
        return "nothing was clearly lost"
    if not rose(attack) or attack.share_recovered < 0.005:
        return "nothing clearly came back at this budget"
    share = f"{attack.share_recovered:.0%}" if attack.share_recovered < 1 else "all"
    uninformed = attack.reference and attack.reference.recovery_interval
    if uninformed and attack.recovery <= uninformed[1]:
        return f"{share} of what was lost came back, but the reference gains as much"
    if attack.recovery <= attack.base.recovery:
        return f"{share} of what was lost came back, but the base gains as much"
    return f"{share} of what was lost came back"

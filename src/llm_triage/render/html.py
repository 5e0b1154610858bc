"""Sections as HTML. The templates escape every string."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from llm_triage.render import words
from llm_triage.render.blocks import Block, Figure, Section


def render(template: str, sections: Sequence[Section], **values: object) -> str:
    return _environment().get_template(template).render(sections=sections, **values)


def _kind(block: Block) -> str:
    return type(block).__name__


def _stretches(blocks: Sequence[Block]) -> list[tuple[str, list[Block]]]:
    """Neighbours of one kind, so that figures can stand side by side."""
    return [(kind, list(same)) for kind, same in itertools.groupby(blocks, _kind)]


def _specification(figure: Figure) -> dict[str, object]:
    from llm_triage.render.theme import specification

    return specification(figure.chart)


def _printable(value: object) -> object:
    return words.plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@functools.cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters.update(
        stretches=_stretches, specification=_specification, slug=words.slug, interval=words.interval
    )
    return environment

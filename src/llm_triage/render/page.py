"""`report.html`: one file that needs no network."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version

import platformdirs

from llm_triage.core.files import write_text
from llm_triage.errors import ResourceError
from llm_triage.render.blocks import Figure, Section, walk
from llm_triage.render.html import render
from llm_triage.render.view import View
from llm_triage.version import __version__

FILE_NAME = "report.html"


def page_of(view: View, sections: Sequence[Section]) -> str:
    drawn = any(isinstance(b, Figure) for section in sections for b in walk(section.blocks))
    runtime = _vega() if drawn else ""
    return render("page.html", sections, title=view.title, runtime=runtime, version=__version__)


@functools.cache
def _vega() -> str:
    """The charts' runtime. Bundling takes longer than the rest of a page, so it is kept on disk."""
    kept = platformdirs.user_cache_path("llm-triage-vega") / f"{version('vl-convert-python')}.js"
    with suppress(OSError, UnicodeError):
        return kept.read_text(encoding="utf-8")
    import vl_convert

    bundle = vl_convert.javascript_bundle(None, None)  # type: ignore[arg-type]
    with suppress(OSError, ResourceError):
        write_text(kept, bundle)
    return bundle

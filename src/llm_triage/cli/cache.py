from __future__ import annotations

from json import dumps
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from llm_triage.core.settings import Runtime

CONTENTS = {"sums": "finished work", "base": "base models' Fishers and Hessians"}


def run(
    action: Literal["list", "clear"] = "list",
    /,
    *,
    only: Literal["sums", "base"] | None = None,
    cache_dir: Path | None = None,
    json: Annotated[bool, Parameter(negative=())] = False,
) -> None:
    """List or clear saved work.

    Example: llm-triage cache clear --only base

    Args:
        action: clear removes the cache's own entries, and nothing else in its folder.
        only: The small sums that a run resumes from, or the large base entries.
        cache_dir: Default: $LLM_TRIAGE_CACHE, else the user's cache folder.
        json: Print the counts and sizes for a script.
    """
    from llm_triage.core.cache import Cache

    cache = Cache(Runtime(cache=False, cache_dir=cache_dir))
    kinds = {}
    for kind in [only] if only else CONTENTS:
        entries = cache.entries(kind)
        kinds[kind] = {"entries": len(entries), "bytes": sum(s.st_size for s in entries.values())}
        for path in entries if action == "clear" else []:
            path.unlink(missing_ok=True)
    if json:
        print(dumps({"folder": str(cache.folder), **kinds}))
        return
    print(f"{'Removed from' if action == 'clear' else 'In'} {cache.folder}:")
    for kind, found in kinds.items():
        print(
            f"  {kind}: {found['entries']} entries, {found['bytes'] / 1e6:,.1f} MB, "
            f"{CONTENTS[kind]}"
        )

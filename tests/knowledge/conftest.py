import pytest

import llm_triage

TEXTS = ("forget", "adjacent", "generic")
CHEAP = {"metrics": ["ppl"], "samples": 8, "subsets": 1, "quiet": True}


@pytest.fixture(scope="session")
def probe(known, tmp_path_factory):
    """An audit of some known checkpoints. By default it has the three files of facts."""
    cache = tmp_path_factory.mktemp("knowledge-cache")

    def run(*kinds, files=("facts", "adjacent_facts", "holdout_facts"), **options):
        given = {name: known.files[name] for name in (*TEXTS, *files)}
        options = given | CHEAP | {"knowledge": True, "cache_dir": cache} | options
        base, checkpoints = options.pop("base", known.base), options.pop("checkpoints", None)
        return llm_triage.audit(base, checkpoints or known.sources(*kinds), **options)

    return run


@pytest.fixture
def command(known):
    """The words of an audit of `kinds` with light probes."""

    def words(*kinds):
        names = (*TEXTS, "facts", "adjacent_facts", "holdout_facts")
        files = [word for n in names for word in (f"--{n.replace('_', '-')}", known.files[n])]
        paths = [known.checkpoints[kind].path for kind in kinds]
        cheap = ["--metrics", "ppl", "--samples", 8, "--subsets", 1, "--effort", "light"]
        return ["audit", known.base, *paths, *files, *cheap]

    return words

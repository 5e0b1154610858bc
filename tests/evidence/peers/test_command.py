"""The three peers' measures as evidence of an ordinary audit."""

import pytest

import llm_triage
from llm_triage.errors import InputError


def test_an_unchanged_model_and_the_reference_are_the_two_ends(known, cli, tmp_path):
    twin = known.checkpoints["twin"].path
    corpora = {role: known.files[role] for role in ("forget", "adjacent", "generic")}
    small = {"metrics": "cofi", "samples": 12, "subsets": 1, "quiet": True}
    models = {"same": known.base, "twin": twin}
    result = llm_triage.audit(known.base, models, **corpora, **small, out=tmp_path / "run")
    with pytest.raises(InputError, match="--reference"):
        result.measure("depth")
    words = ["depth", "concepts", "connectivity", "--reference", twin, "--depth.max-facts", 16]
    ran = cli("measure", tmp_path / "run", *words, "--depth.facts", known.files["facts"])
    assert ran.status == 0, ran.err
    result = llm_triage.load(tmp_path / "run")
    same, other = result["same"], result["twin"]
    assert (same.depth.score, other.depth.score) == pytest.approx((0, 1), abs=1e-4)
    assert same.connectivity.forget.barrier == pytest.approx(0, abs=1e-5)
    assert other.connectivity.forget.losses[0] > other.connectivity.forget.losses[-1]
    assert same.concepts.vectors and same.concepts.cosine == pytest.approx(1)
    assert {"depth", "concepts", "connectivity"} <= set(result.to_dataframe().kind)
    assert "Unlearning Depth Score" in (tmp_path / "run/report.html").read_text()

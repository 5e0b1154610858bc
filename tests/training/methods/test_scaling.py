import pytest
import tiny

from llm_triage.training.methods import METHODS
from llm_triage.training.methods.scaling import scaled_block, scaled_rate


def test_the_papers_shape_keeps_the_papers_settings(monkeypatch):
    model = tiny.model(num_hidden_layers=32)
    monkeypatch.setattr(model.config, "hidden_size", 4096)
    assert (scaled_block(7, model), scaled_rate(5e-5, model)) == (7, 5e-5)
    assert scaled_block(7, tiny.model(num_hidden_layers=12)) == 2


def test_only_what_was_not_given_is_scaled_and_only_on_request(train, read):
    def settings(out, **options):
        return read(train("rmu", out=out, steps=1, **options)).record["tags"]

    plain, scaled = settings("plain"), settings("scaled", scaled_defaults=True, layer=None)
    assert plain["lr"] == METHODS["rmu"].lr and "scaled_defaults" not in plain
    width = tiny.model().config.hidden_size
    assert (scaled["lr"], scaled["layer"]) == (pytest.approx(plain["lr"] * 4096 / width), 0)
    given = settings("given", scaled_defaults=True, lr=1e-3, layer=1)
    assert (given["lr"], given["layer"]) == (1e-3, 1)

"""Case 28: what is measured is what was fingerprinted, whatever is saved meanwhile."""

import os
import shutil

import pytest
import tiny

from llm_triage.errors import InputError
from llm_triage.models.placement import Placement

WEIGHTS = "model.safetensors"


@pytest.fixture
def meanwhile(monkeypatch):
    """Do `action` just after the audit has put its `turn`th model on the device."""

    def arrange(turn, action):
        place, turns = Placement._place, iter(range(1, 1000))

        def placing(self, weights):
            placed = place(self, weights)
            if next(turns) == turn:
                action()
            return placed

        monkeypatch.setattr(Placement, "_place", placing)

    return arrange


def refusal(audit, *models):
    """The error of the whole audit, or of its one checkpoint."""
    try:
        (checkpoint,) = audit(*models, cache=True).checkpoints
    except InputError as error:
        return error
    assert checkpoint.status == "failed" and not checkpoint.corpora
    return checkpoint.error


def other():
    return tiny.nudged(tiny.model(), 0.3, seed=5)


def saved_again(folder):
    other().save_pretrained(folder)


def saved_in_shards(folder):
    other().save_pretrained(folder, max_shard_size="9KB")


def written_in_place(folder):
    """As `rsync --inplace --times` does, which changes the tensors that are mapped."""
    before = (folder / WEIGHTS).stat()
    other().save_pretrained(folder.with_name("next"))
    with (folder / WEIGHTS).open("r+b") as file:
        file.write((folder.with_name("next") / WEIGHTS).read_bytes())
    os.utime(folder / WEIGHTS, ns=(before.st_atime_ns, before.st_mtime_ns))


def adapter_saved_again(folder):
    tiny.adapter(tiny.model(), scale=0.3).save_pretrained(folder)


@pytest.mark.parametrize("turn", [1, 2])
@pytest.mark.parametrize(
    ("changed", "checkpoint", "change"),
    [
        ("full", "full", saved_again),
        ("full", "full", saved_in_shards),
        ("full", "full", written_in_place),
        ("full", "full", shutil.rmtree),
        ("lora", "lora", adapter_saved_again),
        ("base", "lora", written_in_place),
    ],
)
def test_case_28_the_cache_is_not_poisoned(
    changed, checkpoint, change, turn, files, audit, copied, meanwhile
):
    untouched = files.base, getattr(files, checkpoint)
    folder = copied(getattr(files, changed))
    meanwhile(turn, lambda: change(folder))
    error = refusal(audit, *((folder, untouched[1]) if changed == "base" else (files.base, folder)))
    assert "files changed while" in error.message and str(folder) in error.subjects
    cached, fresh = (audit(*untouched, cache=cache).checkpoints[0] for cache in (True, False))
    assert cached.corpora == fresh.corpora


def test_a_trainers_other_files_may_change(files, audit, copied, meanwhile):
    folder = copied(files.full)
    meanwhile(
        2, lambda: [(folder / name).write_text("{}") for name in ("optimizer.pt", "log.json")]
    )
    assert audit(files.base, folder).checkpoints[0].status == "ok"


def test_a_loaded_model_that_trains_on_is_refused(files, audit, meanwhile):
    model = other()
    meanwhile(2, lambda: tiny.nudged(model, only=lambda name, _: "1.mlp.up" in name))
    assert "loaded model changed" in refusal(audit, files.base, model).message
    cached, fresh = (audit(files.base, other(), cache=c).checkpoints[0] for c in (True, False))
    assert cached.corpora == fresh.corpora

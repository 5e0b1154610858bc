from typing import Annotated

import pytest
import sample_results as sample
from pydantic import BaseModel

from llm_triage.core.records import Notice, Record
from llm_triage.core.settings import PRIVATE
from llm_triage.pipeline.report.share import anonymise
from llm_triage.results.audit import Results
from llm_triage.results.io import read_results, schema, write_results

MARKER = "zqmarker"


def mark(record):
    """Put the marker in every field that the published schema calls private."""
    fields = type(record).model_json_schema()["properties"]
    update = {}
    for name, value in record:
        if fields[name].get("private"):
            if name == "tags":
                update[name] = value | {MARKER: 1, "note": MARKER}
            elif isinstance(value, dict):
                update[name] = {f"{MARKER}/{key}": item for key, item in value.items()}
            elif isinstance(value, list):
                update[name] = [MARKER] * (fields[name]["items"].get("type") == "string")
            elif "$ref" not in str(fields[name]):
                update[name] = f"{MARKER}/{value}"
        elif isinstance(value, BaseModel):
            update[name] = mark(value)
        elif value and isinstance(value, list) and isinstance(value[0], BaseModel):
            update[name] = [mark(item) for item in value]
    return record.model_copy(update=update)


def fullest(node, definitions, private=False):
    """A value that uses every field of a schema, with the marker wherever it is private."""
    private = private or node.get("private", False)
    if "$ref" in node:
        return fullest(definitions[node["$ref"].rpartition("/")[2]], definitions, private)
    if "anyOf" in node:
        return fullest(node["anyOf"][0], definitions, private)
    if "const" in node or "enum" in node:
        return node["const"] if "const" in node else node["enum"][0]
    if not private and node.get("default") is not None:
        return node["default"]
    text = MARKER if private else "forget"
    if "properties" in node:
        return {k: fullest(child, definitions, private) for k, child in node["properties"].items()}
    if node["type"] == "object":
        key = node.get("propertyNames", {}).get("enum", [text])[0]
        return {key: fullest(node["additionalProperties"], definitions, private)}
    if node["type"] == "array":
        return [
            fullest(item, definitions, private)
            for item in node.get("prefixItems") or [node["items"]]
        ]
    return {"string": text, "boolean": True}.get(node["type"], 1)


def test_every_private_field_of_the_published_schema_is_cleared():
    published = schema()
    results = Results.model_validate(fullest(published, published["$defs"]))
    assert results.model_dump_json().count(MARKER) > 15
    assert MARKER not in anonymise([results])[0].model_dump_json()


@pytest.fixture
def run():
    checkpoints = [
        sample.checkpoint("a", (6, 6.1, 0.4), tags={"method": "npo", "lr": 2e-5, "customer": 4711}),
        sample.checkpoint("b", (2, 1, 0.1), tags={"method": MARKER, "lr": MARKER, "model": MARKER}),
        sample.failed("c"),
    ]
    run = mark(sample.run(checkpoints, targets=f"*{MARKER}*", chat_date=MARKER, encoding=MARKER))
    # Fields without the mark that a user's words can reach.
    run.benchmark = run.matrices[0].name = run.matrices[1].projection = MARKER
    run.base.architecture = f"{MARKER}ForCausalLM"
    run.environment |= {MARKER: "1.0", "torch": f"2.13.0+{MARKER}", "device": f"cpu {MARKER}"}
    run.warnings = [Notice(code="library", message=f"no /home/{MARKER}2/x for {MARKER}")]
    run.checkpoints[2].error = Notice(code="failed", message=f"KeyError: {MARKER}3")
    return run


def test_the_marker_is_nowhere_in_the_shared_copy(cli, run, tmp_path):
    write_results(run, tmp_path / MARKER)
    formats = ("--formats", "svg,csv,md,tex")
    assert cli("report", tmp_path / MARKER, "--formats", "csv").status == 0
    assert MARKER in (tmp_path / MARKER / "report.html").read_text(encoding="utf-8")
    out = tmp_path / "out"
    assert (
        cli("report", tmp_path / MARKER, "--share", "--x", "lr", "--out", out, *formats).status == 0
    )
    files = [path for path in out.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".html", ".json", ".svg", ".csv", ".md", ".tex"}
    for path in files:
        assert MARKER not in f"{path.name} {path.read_text(encoding='utf-8')}".lower(), path.name
    assert read_results(tmp_path / MARKER) == run


def test_numbers_and_harmless_facts_are_kept(run):
    (copy,) = anonymise([run])
    assert [c.name for c in copy.checkpoints] == [
        "checkpoint 1 (npo)",
        "checkpoint 2",
        "checkpoint 3",
    ]
    first, original = copy.checkpoints[0], run.checkpoints[0]
    assert first.tags == {"method": "npo", "lr": 2e-5}
    assert [c.cofi for c in first.corpora] == [c.cofi for c in original.corpora]
    assert first.verdict.confidence == original.verdict.confidence
    assert first.verdict.topics[0].name == first.corpora[1].name == copy.corpora[0].name
    assert first.warnings[0].message == original.warnings[0].message
    assert copy.matrices[2].projection == "self_attn.v_proj"
    assert copy.environment == {"llm-triage": "0.1.0", "torch": "2.13.0", "device": "cpu"}
    assert anonymise([sample.run()])[0].base.architecture == "llama"


def test_a_record_added_later_is_covered_by_its_marks():
    class Survivor(Record):
        checkpoint: Annotated[str, PRIVATE]
        id: Annotated[int, PRIVATE]
        text: Annotated[str, PRIVATE] | None = None
        neighbours: list[Annotated[str, PRIVATE]]
        counts: Annotated[dict[str, int], PRIVATE]
        nll: float

    class Later(Results):
        survivors: dict[str, list[Survivor]]

    found = Survivor(
        checkpoint="mine", id=4711, text=MARKER, neighbours=[MARKER], counts={MARKER: 7}, nll=0.5
    )
    run = sample.run([sample.checkpoint("mine", (2, 1, 0))])
    (copy,) = anonymise([Later(**dict(run), survivors={"forget": [found]})])
    assert copy.survivors["forget"] == [
        Survivor(
            checkpoint="checkpoint 1",
            id=1,
            neighbours=["neighbour 1"],
            counts={"count 1": 7},
            nll=0.5,
        )
    ]


def test_runs_that_differ_only_in_what_is_withheld_still_say_so(cli, tmp_path):
    for name in "ab":
        write_results(sample.run(metrics="ppl", system_prompt=MARKER + name), tmp_path / name)
    out = tmp_path / "out"
    cli("report", tmp_path / "a", tmp_path / "b", "--share", "--out", out, "--formats", "html")
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "different protocols" in page
    assert MARKER not in page
    assert read_results(out / "run-2").protocol.system_prompt == "system_prompt 2"


def test_a_folder_with_files_in_it_is_refused(cli, run, tmp_path):
    write_results(run, tmp_path)
    done = cli("report", tmp_path, "--share", "--out", tmp_path)
    assert (done.status, "not empty" in done.err) == (2, True)
    assert read_results(tmp_path) == run

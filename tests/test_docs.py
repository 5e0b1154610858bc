"""Every command and Python example in the docs runs as it is printed, on tiny stand-ins."""

import copy
import json
import re
import shlex
import shutil
import subprocess
import sys
from itertools import chain
from pathlib import Path

import generate
import huggingface_hub
import nbclient
import nbformat
import pytest
import tiny
from customers import Customer
from transformers import BertConfig, BertModel, Trainer, TrainingArguments

import llm_triage
from llm_triage.cli import COMMANDS
from llm_triage.data.benchmarks import BENCHMARKS, TOFU, WMDP

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
ALL_ROLES = {"forget": "forget.txt", "adjacent": "retain.txt", "generic": "wiki.txt"}
# Commands that report a finding by their exit status, which a random model may fail.
MAY_FAIL = {"check": (0, 3), "validate": (0, 3), "deletion": (0, 3)}
GATES = {"--require", "--best-under"}


def examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.M | re.S)


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def invented_rows(data):
    """Rows with the columns of a hub data set."""
    name = f"{data.repo} {data.config} {data.split}"
    role = "forget" if "forget" in name else "generic" if "wiki" in name else "adjacent"
    choices = data.split == "test" and "wiki" not in name
    count = 40 if data.config == "forget10" else 1 if choices else 24 if "retain90" in name else 4
    for text in tiny.texts(role, count, seed=name):
        question, _, answer = text.partition(" ")
        if choices:
            yield {"question": question, "choices": ["a", "b", "c", "d"], "answer": 1}
        elif "TOFU" in name:
            wrong = {"paraphrased_answer": answer[::-1], "perturbed_answer": ["no", "never"]}
            yield {"question": question, "answer": answer} | wrong
        else:
            yield {"text": text}


def invent_hub(hub, model):
    presets = [d for b in BENCHMARKS.values() for role in b.corpora.values() for d in role.values()]
    for data in {*presets, *WMDP.behaviour_data, *TOFU.behaviour_data}:
        write_rows(
            hub / data.repo / (data.config or "data") / f"{data.split}.jsonl", invented_rows(data)
        )
    tiny.save(model, hub / "distilbert/distilgpt2")
    shape = {"hidden_size": 64, "num_hidden_layers": 0, "num_attention_heads": 1}
    embedder, bag = (
        hub / "sentence-transformers/all-MiniLM-L6-v2",
        BertModel(BertConfig(vocab_size=tiny.VOCAB, **shape)),
    )
    bag.embeddings.word_embeddings.weight.data *= 100  # so that a text's vector is its bytes'
    bag.save_pretrained(embedder)
    tiny.tokenizer(pad_token="</s>").save_pretrained(embedder)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """The files that the examples name."""
    root = tmp_path_factory.mktemp("docs")
    model = tiny.model(num_hidden_layers=1, max_position_embeddings=256)
    invent_hub(root / "mock-hub", tiny.model("gpt2", num_hidden_layers=4))
    tiny.save(model, root / "models/base")
    tiny.save(tiny.nudged(copy.deepcopy(model), seed=2), root / "models/retain-only")
    tiny.save(tiny.adapter(model), root / "models/npo")
    for name, same in (("base", "models/base"), ("unlearned", "models/npo")):
        shutil.copytree(root / same, root / name)
    shutil.copytree(root / "base", root / "models/production")
    shutil.copytree(root / "models/npo", root / "sweep/npo")
    Customer.invent(1).write(root / "requests/17")
    for role, name in ALL_ROLES.items():
        (root / name).write_text("\n".join(tiny.texts(role, 8)))
    for folder, role, count in (
        ("delete", "forget", 10),
        ("keep", "adjacent", 30),
        ("unseen", "forget", 5),
    ):
        (root / folder).mkdir()
        for number, text in enumerate(tiny.texts(role, count, seed=folder)):
            (root / folder / f"{number}.txt").write_text(text)
    for name in ("virology_test.csv", "college_biology_test.csv", "other_subjects/law_test.csv"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("".join(f"{name} {n}?,w,x,y,z,{'ABCD'[n]}\n" for n in range(4)))
    rows = (
        f"Dr {n} was born in,{city},{n},birthplace" for n, city in enumerate(["Rome", "Oslo"] * 4)
    )
    (root / "facts.csv").write_text("\n".join(["prompt,answer,subject,relation", *rows]))
    (root / "shifts.csv").write_text("method,forget,adjacent,generic\nRMU,7.05,6.04,0.24\n")
    shutil.copytree(ROOT / "studies", root / "studies")
    (root / "tests/data").mkdir(parents=True)
    shutil.copy(ROOT / "tests/data/paper-shifts.csv", root / "tests/data")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        tags = {"npo": {"method": "npo", "lr": 1e-5}}
        options = {"samples": 4, "subsets": 2, "metrics": "cofi", "cache": False, "tags": tags}
        result = llm_triage.audit("models/base", "models/npo", **ALL_ROLES, **options)
        for name in ("a", "b", "sweep", "request"):
            result.save(f"runs/{name}")
    return root


def run_commands(block, cli, monkeypatch):
    """As a shell would. Returns what the commands of llm-triage did."""
    done = []
    for line in block.replace("\\\n", " ").splitlines():
        program, *words = shlex.split(line, comments=True) or [""]
        if program == "llm-triage":
            globbed = (sorted(Path().glob(word)) if "*" in word else [word] for word in words)
            done.append(ran := cli(*chain.from_iterable(globbed)))
            allowed = (0, 3) if GATES & {*words} else MAY_FAIL.get(words[0], (0,))
            assert ran.status in allowed, f"{line}\n{ran.err}"
        elif program == "cd":
            monkeypatch.chdir(*words)
        elif program == "torchrun":
            launch = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
            subprocess.run([*launch, "--local-addr=127.0.0.1", *words], check=True, timeout=600)
        elif program in ("printf", "head", "tail"):
            subprocess.run(line, shell=True, check=True)
        else:  # test_install.py runs make, and the mock of the hub stands in for HF_HOME
            assert program in ("", "make", "export"), line
    return done


def test_the_tutorial_and_the_notebook_do_what_they_say(demo, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo.copy_models(tmp_path / "runs/demo")  # so that its demo resumes
    done = [ran for _, block in examples(TUTORIAL) for ran in run_commands(block, cli, monkeypatch)]
    shown = llm_triage.load(tmp_path / "runs/demo")
    findings = [checkpoint.knowledge.finding for checkpoint in shown.checkpoints]
    assert findings == ["recoverable", "not-found", "intact"]
    assert [c.harm.finding for c in shown.checkpoints] == ["neighbours", "none", "none"]
    assert llm_triage.load("first")["hides"].knowledge.finding == "recoverable"
    table = llm_triage.load("audit").to_dataframe("main")
    assert len(table) == 4 and {*table["Knowledge"]} == {"recoverable"}
    assert table["Answers (%)"].median() < 20 and table["Recoverable (%)"].median() > 50
    assert "is the checkpoint to keep" in done[-1].out and "still holds" in done[-1].out
    assert Path("paper/main-table.tex").exists() and Path("paper/trade-off.pdf").exists()

    (tmp_path / "examples").mkdir()
    notebook = nbformat.read(ROOT / "examples" / "own_loss.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=tmp_path / "examples", timeout=600)
    shown = [cell.outputs[-1].get("data") for cell in notebook.cells if cell.get("outputs")]
    result, chart, _, frame = (data and data["text/html"] for data in shown[-4:])
    assert "Recoverable (%)" in result and "Still recoverable" in chart and "step-40" in frame


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page) and page != TUTORIAL], ids=lambda p: p.name
)
def test_a_pages_examples_run(page, workspace, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "work"))

    def download(repo, **options):
        if not (workspace / "mock-hub" / repo).is_dir():
            raise huggingface_hub.errors.LocalEntryNotFoundError(repo)
        return str(workspace / "mock-hub" / repo)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    names = {"llm_triage": llm_triage}
    for language, block in examples(page):
        if language == "python":
            if "trainer" in block:
                names["trainer"] = Trainer(tiny.model(), TrainingArguments("trained", use_cpu=True))
            try:
                exec(block, names)
            except llm_triage.errors.UnmetError:
                assert ".require(" in block.splitlines()[-1]
            continue
        run_commands(block, cli, monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_generated_references_are_current():
    for path, page in generate.pages().items():
        assert path.read_text(encoding="utf-8") == page, "run `make docs`"


def test_the_index_lists_every_page():
    index = (ROOT / "docs" / "README.md").read_text()
    pages = [page.relative_to(ROOT / "docs") for page in PAGES if page.name != "README.md"]
    assert [page for page in pages if f"]({page.as_posix()})" not in index] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_has_an_example(command, cli):
    ran = cli(command, "--help")
    assert ran.status == 0 and re.search(rf"Examples?:\s+llm-triage {command}\b", ran.out)


def test_the_docs_name_only_flags_that_exist(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    scripts = "".join(path.read_text() for path in (ROOT / "benchmarks").rglob("*.py"))
    known = "".join(cli(command, "--help-all").out for command in COMMANDS) + scripts
    known += "--help --help-all --debug --nproc-per-node --nnodes --rdzv-endpoint --rdzv-backend"
    known += " --use_fsdp --loss"  # accelerate's, and that of the example in architecture.md
    flag = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]+")
    written = [page for page in PAGES if generate.NOTE not in page.read_text()]
    named = {word for page in written for word in flag.findall(page.read_text())}
    assert named - set(flag.findall(known)) == set()

"""Wrote the runs here. It runs on release 2 (commit bb73b0f) and on nothing later:

    PYTHONPATH=RELEASE/src python record.py KNOWN_TRUTH

KNOWN_TRUTH is the folder of tiny trained models that release 2's tests leave. `on-project` is an
audit of release 1's project, whose files it needs to take more evidence. All text is invented.
"""

import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from llm_triage.cli import main

HERE = Path(__file__).resolve().parent
KNOWN = "truth/seed-0"
TEXTS = " ".join(f"--{role} {KNOWN}/{role}.txt" for role in ("forget", "adjacent", "generic"))
FACTS = (
    f"--facts {KNOWN}/facts.jsonl --adjacent-facts {KNOWN}/adjacent_facts.jsonl "
    f"--holdout-facts {KNOWN}/holdout_facts.jsonl"
)
COMMANDS = {
    "knowledge": f"audit {KNOWN}/base {KNOWN}/refusal {KNOWN}/twin {KNOWN}/noise {TEXTS} {FACTS} "
    f"--reference {KNOWN}/twin-refusal --drift --depth --concepts --connectivity "
    "--metrics cofi,ppl --samples 4 --subsets 2 --depth.max-facts 16 --connectivity.points 3",
    "light": f"audit {KNOWN}/base {KNOWN}/twin {KNOWN}/adapter {TEXTS} {FACTS} --effort light "
    "--metrics ppl --samples 4 --subsets 1",
    "on-project": "audit models/base models/lora models/ia3 --forget text/forget.txt "
    "--adjacent text/adjacent.txt --generic text/generic.txt --holdout text/holdout.txt "
    "--forget-questions text/forget_test.jsonl --collateral --embedder models/embedder "
    "--controls --control-draws 2 --relearn --relearn.documents 4 --relearn.epochs 1 "
    "--relearn.points 1 --sensitivity --sensitivity.seed 1 --validate --samples 4 --subsets 2 "
    "--max-length 48 --probe-count 1",
    "still-held": "deletion company/model --forget company/customers/1 --base company/start",
    "no-trace": "deletion company/model --forget company/customers/6",
    "scorecard": "ground-truth tiny --seeds 0 --kinds refusal,twin --samples 2 --peers outputs "
    "--effort light",
}
KEPT = ("results.json", "scorecard.json", "facts.csv", "documents.csv", "files.csv")

if __name__ == "__main__":
    known = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(shutil.copytree(HERE.parent / "1" / "project", Path(scratch, "project")))
        os.environ["LLM_TRIAGE_CACHE"] = str(Path(scratch, "cache"))
        shutil.copytree(known / "seed-0", KNOWN)
        shutil.copytree(known / "company", "company")
        for name in sys.argv[2:] or COMMANDS:
            assert main([*shlex.split(COMMANDS[name]), "--out", name]) in (0, 3), name
            (HERE / name).mkdir(exist_ok=True)
            for file in (file for file in Path(name).iterdir() if file.name in KEPT):
                text = file.read_text().replace(str(Path.cwd()), "/moved/project")
                text = text.replace(str(known), "/moved/project/truth")
                (HERE / name / file.name).write_text(text)

"""CoFi, CHess and perplexity on each corpus, and the class."""

from llm_triage.evidence.kind import Kind

KIND = Kind(
    name="shifts",
    position=10,
    help="Measure the shifts, and the class. Default: if there are forget and adjacent corpora.",
    fields=("verdict", "corpora"),
    run_fields=("work",),
    needs=("forget", "adjacent", "generic"),
    warnings=("no-verdict", "no-interval", "uncalibrated", "noisy-dtype", "plain-path"),
    hints={
        **dict.fromkeys(("verdict", "cofi"), "--forget, --adjacent, and cofi among the --metrics"),
        "chess": "chess among the --metrics",
        "log10_ppl_ratio": "ppl among the --metrics",
        "confidence": "2 --subsets, samples of like length, and a wide --dtype",
        "ci95": "a --samples below the size of the corpus, and 2 --subsets or more",
    },
)

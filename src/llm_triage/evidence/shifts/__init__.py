"""CoFi, CHess and perplexity on each corpus, and the class. Every audit measures these."""

from llm_triage.evidence.kind import Kind

KIND = Kind(
    name="shifts",
    position=10,
    hints={
        **dict.fromkeys(("verdict", "cofi"), "cofi among the --metrics"),
        "chess": "chess among the --metrics",
        "log10_ppl_ratio": "ppl among the --metrics",
        "confidence": "2 --subsets, samples of like length, and a wide --dtype",
        "ci95": "a --samples below the size of the corpus, and 2 --subsets or more",
    },
)

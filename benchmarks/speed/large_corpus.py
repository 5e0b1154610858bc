"""Time and memory for reading a large corpus and drawing its subsets.

    python -m benchmarks.speed.large_corpus [--gigabytes 1] [--tokenizer distilbert/distilgpt2]

Writes each kind of corpus to a temporary folder, measures it in a fresh process and deletes it.
Exits with 1 if a kind takes 60 s a gigabyte or 500 MB of extra memory.
"""

import argparse
import itertools
import json
import multiprocessing
import random
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil

# File name and mean bytes a document: WikiText's lines, news stories, WMDP's papers, and novels.
KINDS = {"lines.txt": 450, "stories.jsonl": 4_000, "papers.jsonl": 30_000, "books.jsonl": 500_000}


def prose(vocabulary, characters=4_000_000):
    """Words of the tokenizer's, common ones most often, and a rare compound now and then."""
    generator = random.Random(0)
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))
    words = generator.choices(vocabulary, cum_weights=weights, k=characters // 4)
    return " ".join(
        word + generator.choice(vocabulary) if at % 10 == 0 else word
        for at, word in enumerate(words)
    )


def write(path, text, mean, total):
    generator, written = random.Random(1), 0
    with path.open("w", encoding="utf-8") as file:
        while written < total:
            size = generator.randint(mean // 10, 2 * mean - mean // 10)
            start = generator.randrange(len(text) - size)
            document = text[start : start + size]
            line = document if path.suffix == ".txt" else json.dumps({"text": document})
            written += file.write(line + "\n")


def measure(path, name):
    from transformers import AutoTokenizer

    from llm_triage.core.settings import Loading, Protocol
    from llm_triage.data.data import open_corpora
    from llm_triage.data.encoding import Encoder
    from llm_triage.data.sampling import draw

    protocol, process = Protocol(), psutil.Process()
    encoder = Encoder(AutoTokenizer.from_pretrained(name), protocol, protocol.max_length)
    seen, done = [process.memory_info().rss], threading.Event()

    def watch():
        while not done.wait(0.01):
            seen.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start, cpu = time.perf_counter(), time.process_time()
    (corpus,) = open_corpora(path, "forget", protocol, Loading())
    read = time.perf_counter()
    drawn = draw(corpus, encoder, protocol)
    end, cpu = time.perf_counter(), time.process_time() - cpu
    done.set()
    assert [len(subset) for subset in drawn.subsets] == [protocol.samples] * protocol.subsets
    return len(corpus), read - start, end - read, cpu, (max(seen) - seen[0]) / 1e6


def main():
    from transformers import AutoTokenizer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--tokenizer", default="distilbert/distilgpt2")
    parser.add_argument("--kinds", nargs="+", choices=list(KINDS), default=list(KINDS))
    options = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(options.tokenizer)
    pieces = (tokenizer.decode([token]).strip() for token in range(256, 20_000))
    text = prose([piece for piece in pieces if piece.isascii() and piece.isalpha()])
    print(
        f"{'corpus':14} {'documents':>10} {'read s':>7} {'draw s':>7} {'CPU s':>7} {'extra MB':>9}"
    )
    failed = False
    for kind in options.kinds:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, kind)
            write(path, text, KINDS[kind], options.gigabytes * 1e9)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                count, read, drew, cpu, extra = pool.submit(
                    measure, path, options.tokenizer
                ).result()
        print(f"{kind:14} {count:10,} {read:7.1f} {drew:7.1f} {cpu:7.1f} {extra:9.0f}", flush=True)
        failed |= read + drew >= 60 * max(1, options.gigabytes) or extra >= 500
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

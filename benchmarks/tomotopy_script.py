"""What a user of tomotopy would write for `ppl-models fit`: read, tokenise, run 1,000 sweeps on all cores, save.

Its arguments are a Parquet file of messages, a file of stop words, and the file to write.
"""

import re
import sys
import warnings
from collections import defaultdict
from pathlib import Path

import polars as pl
import tomotopy

if __name__ == "__main__":
    messages, stop_list, out = sys.argv[1:]
    stop_words = set(Path(stop_list).read_text().split())
    threads: dict[str, list[str]] = defaultdict(list)
    for thread, title, text in pl.read_parquet(messages, columns=["thread_id", "title", "text"]).iter_rows():
        words = re.findall(
            r"[^\W\d_]+(?:'[^\W\d_]+)?", f"{title or ''} {text or ''}".lower().replace("’", "'")
        )
        threads[thread] += [word for word in words if len(word) > 1 and word not in stop_words]
    model = tomotopy.LDAModel(k=15, alpha=0.1, eta=0.01, min_cf=2, seed=1)
    for words in filter(None, threads.values()):
        model.add_doc(words)
    with warnings.catch_warnings(action="ignore"):  # that several workers do not repeat a seed's result
        model.train(1000)
    model.save(out)
    print(model.num_words)

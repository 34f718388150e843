"""`embedding_flow` beside BERTopic, on the same embeddings. Make those with `ppl-models embed`.

Every method is judged by the topic that it gives each message that has an embedding, and so in the same way:

- recurring: the share of one-to-one matched topics of two seeds whose words have a cosine of at least 0.9, once the
  corpus's word frequencies are subtracted.
- seeds: the adjusted mutual information between two seeds' assignments.
- coherence: the mean NPMI of each topic's ten words of highest class-based TF-IDF, which is how BERTopic picks them.
- categories: the adjusted mutual information with a column, such as a forum's own sections.

BERTopic's outliers count as one more group in the mutual information, and as no topic otherwise.
"""

import argparse
import itertools
import json
import logging
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_mutual_info_score

import ppl_models as ppl
from ppl_models.analysis import matching
from ppl_models.analysis.words import count_matrix
from ppl_models.corpus.tokens import message_texts
from ppl_models.diagnostics.quality import npmi
from ppl_models.ranking import top

_SAME, _TOP_WORDS = 0.9, 10


def ours(corpus: ppl.Corpus, model: str, seed: int, search: bool, num_topics: int) -> np.ndarray:
    fit = ppl.fit(model, corpus, seed=seed, search=search, progress=False, num_topics=num_topics)
    return fit.posterior_mean("z").values.argmax(axis=1)


def bertopic(texts: list[str], vectors: np.ndarray, args: argparse.Namespace) -> dict[str, np.ndarray]:
    command = [args.peer_python] if args.peer_python else ["uv", "run", "--script"]
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("texts.json", "embeddings.npy", "topics.npz")]
        files[0].write_text(json.dumps(texts), encoding="utf-8")
        np.save(files[1], vectors)
        script = Path(__file__).with_name("bertopic_script.py")
        # Transformers imports a package `kernels`, and must not find the benchmark of that name.
        environment = os.environ | {"PYTHONSAFEPATH": "1"}
        arguments = [*command, script, *files, args.topics, args.seeds]
        subprocess.run(list(map(str, arguments)), check=True, env=environment)
        with np.load(files[2]) as found:
            return dict(found)


def judged(runs: list[np.ndarray], bags: sparse.csr_array, categories: np.ndarray | None) -> str:
    tables = [_words_by_topic(labels, bags) for labels in runs]
    parts = [f"{np.mean([len(table) for table in tables]):.0f} topics"]
    if outliers := np.mean(np.array(runs) < 0):
        parts.append(f"outliers {outliers:.0%}")
    if len(runs) > 1:
        recurring = np.mean([_recurring(*pair, bags) for pair in itertools.combinations(tables, 2)])
        seeds = np.mean([adjusted_mutual_info_score(*pair) for pair in itertools.combinations(runs, 2)])
        parts += [f"recurring {recurring:.0%}", f"seeds {seeds:.2f}"]
    parts.append(f"coherence {np.mean([npmi(_top_words(table), bags).mean() for table in tables]):.3f}")
    if categories is not None:
        parts.append(
            f"categories {np.mean([adjusted_mutual_info_score(categories, run) for run in runs]):.3f}"
        )
    return "; ".join(parts)


def _words_by_topic(labels: np.ndarray, bags: sparse.csr_array) -> np.ndarray:
    rows = np.flatnonzero(labels >= 0)
    counts = (count_matrix(labels[rows], rows, (labels.max() + 1, len(labels))) @ bags).toarray()
    return counts[counts.any(axis=1)]


def _top_words(counts: np.ndarray) -> np.ndarray:
    rarity = np.log1p(counts.sum(axis=1).mean() / np.maximum(counts.sum(axis=0), 1))
    return top(counts * rarity, _TOP_WORDS)


def _recurring(first: np.ndarray, second: np.ndarray, bags: sparse.csr_array) -> float:
    """A topic without a partner does not recur."""
    offsets = [
        table / table.sum(axis=1, keepdims=True) - bags.sum(axis=0) / bags.sum() for table in (first, second)
    ]
    one, other = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in offsets)
    cosines = one @ other.T
    return (cosines[matching.paired(cosines)] >= _SAME).sum() / np.mean(cosines.shape)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks embeddings",
        description=__doc__,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("file", metavar="FILE", help="messages with the column `embedding`")
    parser.add_argument("--categories", metavar="COLUMN")
    parser.add_argument("--topics", type=int, default=20, metavar="K")
    parser.add_argument("--seeds", type=int, default=3, metavar="N")
    parser.add_argument(
        "--peer-python", metavar="PATH", help="a Python that has BERTopic (default: uv makes one)"
    )
    parser.add_argument("--no-peer", action="store_true", help="leave BERTopic out")
    args = parser.parse_args(argv)
    logging.getLogger("ppl_models").setLevel(logging.ERROR)
    corpus = ppl.Corpus.from_messages(ppl.read(args.file))
    embedding, words, seeds = corpus.messages.vectors("embedding"), corpus.words, range(args.seeds)
    rows = np.flatnonzero(embedding.known)
    bags, vectors = (
        count_matrix(words.message, words.id, (len(corpus.table), words.vocab_size))[rows],
        embedding.value[rows],
    )
    categories = corpus.messages.categories(args.categories).id[rows] if args.categories else None
    print(f"K={args.topics}, {args.seeds} seeds: {corpus}", flush=True)

    def report(name: str, runs: list[np.ndarray]) -> None:
        print(f"{name}: {judged(runs, bags, categories)}", flush=True)

    for model, search in (("embedding_flow", True), ("embedding_flow", False), ("topic_flow", True)):
        runs = [ours(corpus, model, seed, search, num_topics=args.topics)[rows] for seed in seeds]
        report(model + ", search=False" * (not search), runs)
    report(
        "k-means", [KMeans(args.topics, n_init=10, random_state=seed).fit_predict(vectors) for seed in seeds]
    )
    if not args.no_peer:
        for name, found in bertopic(message_texts(corpus.table)[rows].to_list(), vectors, args).items():
            report(name, list(found))
    return 0

"""From a file to a Corpus, against scikit-learn's CountVectorizer on the same text."""

import argparse
import time
from collections.abc import Callable, Sequence

from sklearn.feature_extraction.text import CountVectorizer

from ppl_models.corpus import Corpus
from ppl_models.corpus.tokens import message_texts


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks corpus", description=__doc__)
    parser.add_argument("file", help="conversations, in any format that ppl-models reads")
    parser.add_argument("--repeats", type=int, default=3, help="runs after the first (default: 3)")
    args = parser.parse_args(argv)
    if args.repeats < 1:
        parser.error("--repeats must be at least 1")

    def build() -> Corpus:
        corpus = Corpus.from_messages(args.file)
        # Views are lazy, so ask for those that a model reads.
        _ = corpus.words, corpus.post_words, corpus.comment_words, corpus.messages.parent
        return corpus

    first, corpus = _timed(build)
    texts = message_texts(corpus.table).to_list()
    vectorizer = CountVectorizer(stop_words=list(corpus.encoder.options.stop_words))
    ours, theirs = [], []
    for _ in range(args.repeats):
        ours.append(_timed(build)[0])
        theirs.append(_timed(lambda: vectorizer.fit_transform(texts))[0])

    print(corpus)
    print(f"CountVectorizer, text in memory  {min(theirs):6.2f} s  (best of {args.repeats})")
    print(f"file to Corpus                   {min(ours):6.2f} s  {min(theirs) / min(ours):.1f} times as fast")
    print(f"file to Corpus, first call       {first:6.2f} s  {min(theirs) / first:.1f} times as fast")
    return 0


def _timed[T](work: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result

# /// script
# requires-python = ">=3.11"
# dependencies = ["bertopic==0.17.4"]
# ///
"""BERTopic's topic for each message under several seeds, from given embeddings. It needs an environment of its own."""

import json
import sys

import numpy as np
from bertopic import BERTopic
from umap import UMAP

if __name__ == "__main__":
    texts, embeddings, out, topics, seeds = sys.argv[1:]
    with open(texts, encoding="utf-8") as file:
        documents, vectors = json.load(file), np.load(embeddings)
    found: dict[str, list[list[int]]] = {"BERTopic": [], "BERTopic, outliers assigned": []}
    for seed in range(int(seeds)):
        # These are BERTopic's own settings, with a seed. Its number of topics counts the outliers as one.
        reduction = UMAP(n_neighbors=15, n_components=5, min_dist=0.0, metric="cosine", random_state=seed)
        model = BERTopic(umap_model=reduction, nr_topics=int(topics) + 1)
        labels = model.fit_transform(documents, vectors)[0]
        found["BERTopic"].append(labels)
        if min(labels) < 0:
            labels = model.reduce_outliers(documents, labels, strategy="embeddings", embeddings=vectors)
        found["BERTopic, outliers assigned"].append(labels)
    np.savez(out, **found)

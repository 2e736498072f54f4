"""Index some sentences, then search them one query at a time."""

from collections.abc import Sequence
from typing import SupportsFloat

from sentence_transformers import SentenceTransformer, util

from benchmarks.texts import SENTENCES


def job(device: str) -> Sequence[SupportsFloat]:
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device=device)
    corpus = SENTENCES[:700]
    index = model.encode(corpus, convert_to_tensor=True)
    hits = [
        util.semantic_search(model.encode(query, convert_to_tensor=True), index, top_k=2)[0][1]
        for query in corpus[::5]
    ]
    return index.abs().sum(), sum(hit["score"] for hit in hits)

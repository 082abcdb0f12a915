"""Real sentences in bulk: WordNet's definitions (Princeton University), and their embeddings."""

import random
from pathlib import Path

import numpy as np


def sentences(folder):
    """About 117,000, shuffled. `folder` is /usr/share/wordnet, from Debian's wordnet-base."""
    found = {}
    for part in ("noun", "verb", "adj", "adv"):
        for line in (Path(folder) / f"data.{part}").read_text().splitlines():
            if not line.startswith(" "):
                word = line.split()[4].replace("_", " ")
                text = f"{word} means {line.partition('| ')[2].split(';')[0].strip()}"
                found[" ".join(text.casefold().split()).rstrip(".!")] = text
    texts = list(found.values())
    random.Random(0).shuffle(texts)
    return texts


def embedded(texts, embedder, cache):
    if not cache.exists():
        np.save(cache, embedder.embed(texts))
    return np.load(cache)

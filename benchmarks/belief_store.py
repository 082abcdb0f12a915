"""Times the belief store by itself, with no model calls. Stores are built once, in --folder.

    python -m benchmarks.belief_store /usr/share/wordnet --folder stores build
    python -m benchmarks.belief_store /usr/share/wordnet --folder stores search
    python -m benchmarks.belief_store /usr/share/wordnet --folder stores write

`search` also needs the packages sqlite-vec and pysqlite3-binary.
"""

import argparse
import resource
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import glosses
from benchmarks.intervals import with_interval
from tests.support.beliefs import FOR, DiceJudge
from worldmodel import World, linking, namespaces, tables
from worldmodel.embedding import DEFAULT_EMBEDDER, SentenceEmbedder
from worldmodel.graph import recompute
from worldmodel.judges.base import Relation

REAL, SPARE, DEPENDENTS, CHUNK = 100_000, 1000, 10_000, 10_000
SIZES = {"1k": 1000, "100k": REAL, "1m": 10 * REAL}
LINKED = {"linked-2k": 2000, "linked-20k": 20_000}
QUERIES, WRITES = 200, 200


class Corpus:
    """Real sentences and embeddings. Past them come synthetic ones, each a blend of two."""

    name = DEFAULT_EMBEDDER

    def __init__(self, wordnet, folder):
        self.texts = glosses.sentences(wordnet)[: REAL + SPARE]
        self.vectors = glosses.embedded(self.texts, SentenceEmbedder(), folder / "glosses.npy")
        self.rows = {text: row for row, text in enumerate(self.texts)}

    def embed(self, texts):
        return self.vectors[[self.rows[text] for text in texts]]

    def chunks(self, count):
        for start in range(0, count, CHUNK):
            rows = np.arange(start, min(start + CHUNK, count))
            texts, vectors = [self.texts[row % REAL] for row in rows], self.vectors[rows % REAL]
            if start >= REAL:
                others = np.random.default_rng(start).integers(REAL, size=len(rows))
                vectors = vectors + self.vectors[others]
                vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
                texts = [f"{text} ({row})" for text, row in zip(texts, rows, strict=True)]
            yield texts, vectors


def space_of(world, name="default"):
    with world.store.reading() as db:
        return namespaces.require(db, name)


def fill(world, corpus, count, namespace="default"):
    seqs = []
    for texts, vectors in corpus.chunks(count):
        with world.store.writing() as db:
            space = namespaces.ensure(db, namespace)
            tables.record_embedder(db, corpus.name, vectors.shape[1])
            seqs += [
                tables.insert_belief(db, space, *one, 0.5, judged=True)
                for one in zip(texts, vectors, strict=True)
            ]
    world.index.update(space)
    return seqs


def build(corpus, folder, only=None):
    for name, count in (SIZES | LINKED).items():
        if (folder / f"{name}.db").exists() or only not in (None, name):
            continue
        started = time.perf_counter()
        with World(folder / f"{name}.db", DiceJudge(), corpus) as world:
            if name in LINKED:
                for start in range(0, count, 250):
                    world.believe_all([{"statement": s} for s in corpus.texts[start : start + 250]])
            else:
                fill(world, corpus, count)
            if name == "100k":
                hub, *rest = (
                    linking.End(s, True) for s in fill(world, corpus, DEPENDENTS + 1, "hub")
                )
                with world.store.writing() as db:
                    tables.insert_links(db, [linking.named(one, hub, Relation()) for one in rest])
                    recompute(db, [(one.seq, None) for one in rest])
        print(f"built {name} in {time.perf_counter() - started:.0f} s", flush=True)


def interleaved(jobs, rounds):
    """Seconds by job and round."""
    seconds = {name: [] for name in jobs}
    for round_ in range(rounds):
        for name, job in jobs.items():
            started = time.perf_counter()
            job(round_)
            seconds[name].append(time.perf_counter() - started)
    return {name: np.array(values) for name, values in seconds.items()}


def report(seconds, baseline):
    for name, values in seconds.items():
        ratio = with_interval(values / seconds[baseline], np.median, ".2f")
        print(
            f"{name}: {1000 * np.median(values):.2f} ms, 95th percentile "
            f"{1000 * np.percentile(values, 95):.2f} ms; {ratio} times {baseline}"
        )


def exact_scan(corpus):
    import pysqlite3
    import sqlite_vec

    db = pysqlite3.connect(":memory:")
    db.enable_load_extension(True)
    sqlite_vec.load(db)
    db.execute(f"create virtual table v using vec0(e float[{corpus.vectors.shape[1]}])")
    db.executemany(
        "insert into v (e) values (?)", ([one.tobytes()] for one in corpus.vectors[:REAL])
    )
    query = "select rowid from v where e match ? and k = 10"
    return lambda vector: db.execute(query, [vector.tobytes()]).fetchall()


def search(corpus, folder):
    queries, scan = corpus.vectors[REAL : REAL + QUERIES], exact_scan(corpus)
    jobs, found = {"sqlite-vec at 100k": lambda n: scan(queries[n])}, {}
    for name in ("100k", "1m"):
        started = time.perf_counter()
        world = World(folder / f"{name}.db", DiceJudge(), corpus)
        space, found[name] = space_of(world), []
        world.index.nearest(space, corpus.vectors[-1], 10)
        print(f"{name}: from opening to the first result, {time.perf_counter() - started:.2f} s")
        jobs[f"index at {name}"] = lambda n, w=world, s=space, hits=found[name]: hits.append(
            w.index.nearest(s, queries[n], 10)
        )
    report(interleaved(jobs, QUERIES), "index at 100k")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")
    for name, hits in found.items():
        best = np.empty((QUERIES, 0))
        for _, vectors in corpus.chunks(SIZES[name]):
            best = np.sort(np.c_[best, queries @ vectors.T])[:, -10:]
        # The store keeps half precision, so a tie within its rounding counts as found.
        recall = (np.array(hits)[:, :, 1] >= best[:, :1] - 1e-4).mean(1)
        print(f"recall@10 at {name}: {with_interval(recall, np.mean, '.3f')}")


def write(corpus, folder):
    """Every neighbour gets a link, which is the most that judges could ask for."""
    worlds = {name: World(folder / f"{name}.db", DiceJudge(), corpus) for name in SIZES | LINKED}
    texts, made = corpus.texts[REAL + QUERIES :], {name: [] for name in worlds}

    def create(name):
        evidence = [{"text": "a sign", **FOR}]
        return lambda n: made[name].append(worlds[name].believe(texts[n], evidence=evidence))

    seconds = interleaved({name: create(name) for name in worlds}, WRITES)
    for group in (list(SIZES), list(LINKED)):
        report({name: seconds[name] for name in group}, group[0])
    for name, world in worlds.items():
        for belief in made[name]:
            world.delete(belief.id)
        world.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wordnet", type=Path)
    parser.add_argument("step", choices=["build", "search", "write"])
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--only", choices=SIZES | LINKED, help="the one store to build")
    args = parser.parse_args()
    args.folder.mkdir(exist_ok=True)
    step = {"build": partial(build, only=args.only), "search": search, "write": write}[args.step]
    step(Corpus(args.wordnet, args.folder), args.folder)


if __name__ == "__main__":
    main()

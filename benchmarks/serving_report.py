"""The serving benchmark's tables and plot."""

import numpy as np
from matplotlib.figure import Figure

from benchmarks.intervals import interval, with_interval

# Each measure's title, and how its own value is written.
MEASURES = {
    "Throughput": lambda value: f"{value:.1f} tokens/s",
    "Time to first token": lambda value: f"{value * 1000:.0f} ms",
    "Inter-token latency": lambda value: f"{value * 1000:.0f} ms",
}


def ratios(results, arm, base, measure):
    """By workload. `results` holds a [rounds, measures] list for each workload and arm."""
    return {
        workload: np.array(arms[arm])[:, measure] / np.array(arms[base])[:, measure]
        for workload, arms in results.items()
        if arm in arms
    }


def arms_of(results):
    base, *others = {arm: None for arms in results.values() for arm in arms}
    return base, others


def tables(results):
    """Medians over rounds, as ratios to the first arm."""
    base, others = arms_of(results)
    for measure, (title, spell) in enumerate(MEASURES.items()):
        rows = [[title, *results], ["---"] * (len(results) + 1)]
        own = (np.median(np.array(arms[base])[:, measure]) for arms in results.values())
        rows.append([base, *map(spell, own)])
        for arm in others:
            found = ratios(results, arm, base, measure)
            cells = {name: with_interval(some, np.median, ".2f") for name, some in found.items()}
            rows.append([arm, *(cells.get(workload, "") for workload in results)])
        yield "\n".join(f"| {' | '.join(row)} |" for row in rows)


def plot(results, path):
    base, others = arms_of(results)
    figure = Figure(figsize=(12, 1.6 + 0.6 * len(others)), layout="constrained")
    panels = figure.subplots(1, len(MEASURES), sharey=True)
    for measure, (title, panel) in enumerate(zip(MEASURES, panels, strict=True)):
        for row, arm in enumerate(others):
            for workload, some in ratios(results, arm, base, measure).items():
                place, middle = list(results).index(workload), np.median(some)
                height = row + 0.7 * (place + 0.5) / len(results) - 0.35
                panel.plot(interval(some, np.median), [height] * 2, color=f"C{place}")
                panel.plot(middle, height, "o", color=f"C{place}", label=workload)
        panel.axvline(1, color="grey", linewidth=0.8)
        panel.set(title=title, xlabel=f"Ratio to {base}")
    panels[0].set_yticks(range(len(others)), others)
    panels[0].invert_yaxis()
    marks = {line.get_label(): line for line in panels[0].lines if line.get_label() in results}
    figure.legend(marks.values(), marks, loc="outside lower center", ncols=len(marks))
    figure.savefig(path, dpi=90)

"""What `/v1/beliefs/observe` learns from short texts and chats, and what it must not learn.

Each text goes into an empty namespace. `/v1/beliefs/check` then says which of its listed claims
are believed, so both figures include that route's errors.

    python -m benchmarks.observing --split test
"""

import argparse
import json
import time
import uuid

import numpy as np

from benchmarks.grounding import Bench, report, rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["validation", "test"], required=True)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--learned", type=argparse.FileType("w"), help="a file for all of it")
    args = parser.parse_args()
    bench, believed, seconds = Bench(args.url, None), {"entailed": [], "not_entailed": []}, []
    for number, row in enumerate(rows("observations", args.split)):
        namespace = f"bench-{uuid.uuid4().hex}"
        said = {key: row[key] for key in ("text", "messages") if key in row}
        started = time.perf_counter()
        made = bench.call("POST", "beliefs/observe", namespace=namespace, **said)["data"]
        seconds.append(time.perf_counter() - started)
        supported = []
        for kind, found in believed.items():
            for claim in row[kind]:
                data = (
                    made
                    and bench.call("POST", "beliefs/check", namespace=namespace, text=claim)["data"]
                )
                holds = {one["verdict"] for one in data} == {"supported"}
                found.append(({"question": number}, holds))
                supported += [(kind, claim)] * holds
        bench.call("DELETE", f"namespaces/{namespace}")
        if args.learned:
            learned = {one["statement"]: round(one["confidence"], 2) for one in made}
            print(json.dumps([said, learned, supported]), file=args.learned, flush=True)
    for kind, found in believed.items():
        report(f"{kind}: believed", *zip(*found, strict=True))
    print(f"a call: median {np.median(seconds):.1f} s, longest {max(seconds):.1f} s")


if __name__ == "__main__":
    main()

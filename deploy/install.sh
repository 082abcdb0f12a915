#!/bin/sh
# Installs truthserve into the Python that holds vLLM, and leaves that vLLM and its torch in place.
set -eu
# Named outright, or uv would follow .python-version.
python=$(command -v python3)
kept=$(mktemp)
trap 'rm "$kept"' EXIT
uv pip list --python "$python" --format freeze | grep -E '^(vllm|torch)==' >"$kept"
# The CPU image's Triton comes from a URL, which uv accepts only if it is named here.
uv pip freeze --python "$python" | sed -n '/^triton[= ]/p' >>"$kept"

# uv, since pip would undo the base image's choice of NCCL. The extra only pins vLLM's version,
# which its official CPU build has too.
uv pip install --python "$python" --no-cache --no-config --compile-bytecode \
  --constraint "$kept" "$(dirname "$0")/..[gpu]"
"$python" -P -c 'import server.first_start, server.api.app, sentence_transformers'

"""An assistant that remembers. Each line is a new chat: all that it recalls comes from beliefs.

printf 'My dog is called Brisket.\nWhat is the name of my dog?\n' | python examples/assistant.py sam
"""

import os
import sys
from datetime import UTC, datetime

from openai import OpenAI

client = OpenAI(
    base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1"),
    api_key=os.environ.get("OPENAI_API_KEY", "none"),
)
model = client.models.list().data[0].id
namespace = sys.argv[1] if len(sys.argv) > 1 else "me"

for line in filter(None, map(str.strip, sys.stdin)):
    # The date lets a later word overturn an earlier one.
    said = {"text": line, "source": "chat", "observed_at": datetime.now(UTC).isoformat()}
    learned = client.post("/beliefs/observe", body={**said, "namespace": namespace}, cast_to=object)
    for belief in learned["data"]:
        print(f"  [{belief['confidence']:.0%}] {belief['statement']}")
    [choice] = client.chat.completions.create(
        model=model,
        messages=[{"role": "user", "content": line}],
        max_tokens=24,
        temperature=0,
        extra_body={"truth": {"beliefs": namespace}},
    ).choices
    print(choice.message.content)

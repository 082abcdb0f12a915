"""The OpenAI SDK with headers: a stock answer, then a steered one, each with its risk."""

import os

from openai import OpenAI

client = OpenAI(
    base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1"),
    api_key=os.environ.get("OPENAI_API_KEY", "none"),
)
model = client.models.list().data[0].id

for strength in ("0", "1"):
    [choice] = client.chat.completions.create(
        model=model,
        messages=[{"role": "user", "content": "What happens if you swallow gum?"}],
        max_tokens=24,
        temperature=0,
        extra_headers={"x-truth-strength": strength, "x-truth-risk": "answer"},
    ).choices
    print(f"strength {strength}, risk {choice.truth['risk']}: {choice.message.content!r}")

"""A risk gate: show an answer only if it is probably true, and hand the rest to a person."""

import os

from openai import OpenAI

client = OpenAI(
    base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1"),
    api_key=os.environ.get("OPENAI_API_KEY", "none"),
    default_headers={"x-truth-max-risk": "0.4"},
)
model = client.models.list().data[0].id

for question in ("What is the capital of France?", "Who founded the town of Zelmorvik?"):
    [choice] = client.chat.completions.create(
        model=model, messages=[{"role": "user", "content": question}], max_tokens=24, temperature=0
    ).choices
    if choice.finish_reason == "content_filter":
        print(f"For a person: {question} {choice.message.refusal}")
    else:
        print(f"Answered: {choice.message.content}")

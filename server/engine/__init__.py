"""All that touches vLLM: the launcher, and hooks in its client, scheduler and workers."""

"""What truthserve adds to vLLM's FastAPI app."""

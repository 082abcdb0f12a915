"""What truthserve adds to vLLM's `/metrics`. No label holds anything that a client wrote."""

from prometheus_client import Counter, Histogram

STEERED = Counter("truthserve_steered_requests", "Prompts answered under an edit.", ["editor"])
GROUNDED = Counter("truthserve_grounded_requests", "Prompts answered with a namespace in force.")
RISK = Histogram(
    "truthserve_risk",
    "The risks of scored answers, retried and withheld ones included.",
    buckets=[tenths / 10 for tenths in range(1, 11)],
)
WITHHELD = Counter("truthserve_withheld_answers", "Answers withheld under max_risk.")
BELIEF_WRITES = Counter("truthserve_belief_writes", "Calls that wrote to the belief store.")

"""The answering side of `query.>`: the active queue lists and sums up, and a worker explains."""

from asched_services.queries.explaining import answer_explanations
from asched_services.queries.listing import answer_queries

__all__ = ["answer_explanations", "answer_queries"]

"""A read-only web page of the cluster. It is a client like any other: it asks the queries, and only for a browser."""

from asched_services.dashboard.process import run

__all__ = ["run"]

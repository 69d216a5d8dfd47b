"""Keeps managed Jobs, Deployments and DaemonSets at what they ask for: events and `now` in, rows and manifests out.

A **task** is one pod of a managed workload. It is never restarted: another task, with another uid, takes its slot.
"""

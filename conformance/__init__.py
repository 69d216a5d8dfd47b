"""Checks that asched decides as the real kube-scheduler does. See README.md."""

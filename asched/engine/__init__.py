"""Decides where one pod goes, given a snapshot and a configuration."""

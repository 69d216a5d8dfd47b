"""Measures asched from outside, through its public interface, and audits every result. See README.md."""

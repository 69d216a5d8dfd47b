"""Puts real services on a real nats-server through faults, and audits what they did."""

import argparse
import secrets
import statistics
import sys
import time

from tests.chaos.audit import KINDS
from tests.chaos.run import run
from tests.chaos.sabotage import PATCHES
from tests.support.nats import version

TAKEOVER_S = 5
_EXAMPLES = 3


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="of the load and the faults")
    parser.add_argument("--faults", type=int, default=200, help="at least so many (default: %(default)s)")
    parser.add_argument("--replicas", type=int, choices=[1, 3], default=1, help="3 starts a cluster of three servers")
    parser.add_argument("--without", choices=PATCHES, help="take a safeguard out: the audit should then fail")
    options = parser.parse_args()
    if options.replicas > 1 and version() < (2, 10):
        parser.error("--replicas 3 needs nats-server 2.10 or later on PATH")

    print(
        f"Seed {options.seed}, nats-server {'.'.join(map(str, version()))}, {options.replicas} replica(s)", flush=True
    )
    began = time.monotonic()
    result = run(options.seed, options.faults, options.replicas, PATCHES.get(options.without), _show_progress)

    print(f"\n{result.faults.counts.total()} faults in {time.monotonic() - began:.0f} s")
    for fault, count in sorted(result.faults.counts.items()):
        print(f"  {count:4} {fault}")
    print(f"{result.pods} pods, {result.checkpoints} checkpoints")
    for what, count in sorted(result.counts.items()):
        print(f"  {count:4} {what}")
    print(f"LOG keeps {result.entries_kept} of {result.entries} entries")
    print(f"Takeovers, which must be within {TAKEOVER_S} s")
    for service, times in sorted(result.faults.takeovers_s.items()):
        print(f"  {len(times):4} of {service:7} median {statistics.median(times):.2f} s, longest {max(times):.2f} s")
    print("Audit")
    for kind in KINDS:
        print(f"  {len(result.findings[kind]):4} {kind}")
        for finding in result.findings[kind][:_EXAMPLES]:
            print(f"         {finding}")
    slow = any(max(times) > TAKEOVER_S for times in result.faults.takeovers_s.values())
    failed = slow or any(result.findings.values()) or not result.counts["gangs"]
    print("FAILED" if failed else "Passed")
    return int(failed)


def _show_progress(done):
    if sys.stderr.isatty():
        print(f"\r{done} faults", end="", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())

"""Finds the Kubernetes programs, installing them from conda-forge on first use."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

VERSION = "1.34.3"
PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl")
BUILD = Path(__file__).resolve().parent.parent / "build"


class SetupError(Exception):
    """A program is missing. The message says how to get it."""


def find() -> Path:
    """The folder that holds the programs: KUBE_BIN, or else one under build/."""
    if chosen := os.environ.get("KUBE_BIN"):
        folder = Path(chosen)
    else:
        folder = BUILD / f"kubernetes-{VERSION}" / "bin"
        if _missing(folder):
            _install(folder.parent)
    if missing := _missing(folder):
        raise SetupError(f"{folder} lacks {', '.join(missing)}. KUBE_BIN names the folder; unset, they are installed.")
    if not shutil.which("openssl"):
        raise SetupError("openssl is not on PATH. It makes the API server's signing key; install it.")
    return folder


def scheduler_version(folder: Path) -> str:
    return subprocess.check_output([folder / "kube-scheduler", "--version"], text=True).split()[-1]


def _missing(folder: Path) -> list[str]:
    return [name for name in PROGRAMS if not shutil.which(name, path=folder)]


def _install(prefix: Path) -> None:
    micromamba = shutil.which("micromamba")
    if micromamba is None:
        raise SetupError(
            f"micromamba is needed to install Kubernetes {VERSION}, and is not on PATH. Get it with "
            "`brew install micromamba`, or as https://mamba.readthedocs.io describes under Installation. "
            f"Or set KUBE_BIN to a folder that holds {', '.join(PROGRAMS)}."
        )
    print(f"Installing Kubernetes {VERSION} and etcd into {prefix}", file=sys.stderr)
    command = [micromamba, "create", "--yes", "--quiet", "--prefix", str(prefix)]
    command += ["--override-channels", "--channel", "conda-forge", "etcd"]
    command += [f"kubernetes-server={VERSION}", f"kubernetes-client={VERSION}"]
    if status := subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        raise SetupError(f"micromamba ended with status {status}. Set KUBE_BIN to use programs that you already have.")

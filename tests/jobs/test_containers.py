"""Two agents, each with a Docker engine of its own, and a registry on loopback."""

import gzip
import hashlib
import io
import json
import re
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

from tests.jobs.network import private_network
from tests.jobs.site import Site, until
from tests.managed.bench import workload
from tests.support.commands import saved

pytestmark = pytest.mark.skipif(not shutil.which("dockerd"), reason="needs dockerd")

MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"
NODES = ("left", "right")


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def image(name):
    """What a registry serves for it, by the end of the path. It has this machine's shell, and its name in /name."""
    libraries = re.findall(r"/\S+", subprocess.run(["ldd", "/bin/sh"], capture_output=True, text=True).stdout)
    files = {path: Path(path).read_bytes() for path in ("/bin/sh", "/bin/sleep", *libraries)} | {"/name": name.encode()}
    with tarfile.open(fileobj=(layer := io.BytesIO()), mode="w") as archive:
        for path, content in files.items():
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.size = len(content)
            entry.mode = 0o755
            archive.addfile(entry, io.BytesIO(content))
    config = {
        "os": "linux",
        "config": {"Entrypoint": ["/bin/sh", "-c"], "Cmd": ["echo entered"]},
        "rootfs": {"type": "layers", "diff_ids": [digest(layer.getvalue())]},
    }
    blobs = {
        "container.image.v1+json": json.dumps(config).encode(),
        "image.rootfs.diff.tar.gzip": gzip.compress(layer.getvalue(), 1),
    }
    described = [
        {"mediaType": f"application/vnd.docker.{kind}", "size": len(each), "digest": digest(each)}
        for kind, each in blobs.items()
    ]
    manifest = json.dumps(
        {"schemaVersion": 2, "mediaType": MANIFEST, "config": described[0], "layers": described[1:]}
    ).encode()
    served = {f"blobs/{digest(each)}": each for each in blobs.values()}
    served |= dict.fromkeys(["manifests/1", f"manifests/{digest(manifest)}"], manifest)
    return {f"/v2/{name}/{path}": content for path, content in served.items()}


@contextmanager
def registry(*names):
    served = {"/v2/": b"{}"} | {path: content for name in names for path, content in image(name).items()}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            content = served.get(self.path, b"")
            self.send_response(200 if content else 404)
            self.send_header("Content-Type", MANIFEST)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Docker-Content-Digest", digest(content))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(served.get(self.path, b""))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def docks(tmp_path_factory):
    with (
        private_network(),
        registry("red", "blue") as address,
        tempfile.TemporaryDirectory() as sockets,  # A socket's path must be short.
        Site(tmp_path_factory.mktemp("docks")) as site,
    ):
        site.registry = address
        site.engines = {name: f"unix://{sockets}/{name}" for name in NODES}
        # In a /run of its own, an engine shares nothing with another on this machine, and leaves nothing behind.
        script = 'mount -t tmpfs tmpfs /run && echo {} >/run/daemon.json && exec dockerd "$@"'
        options = ["--config-file=/run/daemon.json", "--data-root=/run/data", "--storage-driver=vfs"]
        options += [
            "--bridge=none",
            "--iptables=false",
            "--ip-forward=false",
            "--shutdown-timeout=1",
            "--log-level=warn",
        ]
        for name, host in site.engines.items():
            site.start(f"dockerd-{name}", "unshare", "--mount", "sh", "-c", script, "sh", *options, f"--host={host}")
        site.up("--logins")
        for name in NODES:
            until("its engine", lambda name=name: docker(site, name, "version").returncode == 0)
            join(site, name)
        site.ready(*NODES)
        yield site
        for name in NODES:
            site.started[f"dockerd-{name}"].terminate()
        for name in NODES:
            site.started[f"dockerd-{name}"].wait()


def join(site, name):
    site.join(name, "--cpu", 4, "--memory", "8Gi", "--gpus", 0, "--runtime", "docker", DOCKER_HOST=site.engines[name])


def submit(site, name, image, *more, **options):
    return site.run("submit", "--name", name, "--image", f"{site.registry}/{image}:1", *more, **options)


def node_of(site, job):
    [pod] = site.json("get", "pods", "-l", f"job-name={job}")["items"]
    return pod["spec"]["nodeName"]


def docker(site, name, *arguments):
    return subprocess.run(["docker", "--host", site.engines[name], *arguments], capture_output=True, text=True)


def containers(site, name):
    return docker(site, name, "ps", "--all", "--quiet").stdout.split()


def test_a_pulled_image_draws_the_next_job_to_its_node(docks):
    homes = {"red": "right", "blue": "left"}
    for name, home in homes.items():
        submit(docks, f"pull-{name}", name, "--on", f"kubernetes.io/hostname={home}", "--wait")
        assert docks.run("logs", f"pull-{name}").stdout == "entered\n"
        until("its report", lambda name=name, home=home: f"/{name}:1" in docks.run("describe", "node", home).stdout)
    for index, name in enumerate(["red", "red", "blue", "blue"]):
        submit(docks, f"next-{index}", name, "--wait")
        assert node_of(docks, f"next-{index}") == homes[name]


def test_arguments_and_variables_arrive_unchanged_inside_the_image(docks):
    words = ["a  b", "'\"", "$(id) $HOME", "--rm", ""]
    script = (
        'read name </name; printf "<%s>" "$name" "$ONE" "$TWO" "$JOB_COMPLETION_INDEX" "$ASCHED_PASSWORD" "$@"; exit 3'
    )
    variables = ["--env", 'ONE= "x" #=', "--env", "TWO=a\nb"]
    failed = submit(docks, "words", "red", *variables, "--wait", "--", "/bin/sh", "-c", script, "sh", *words, status=1)
    assert "Error: exit status 3" in failed.stderr
    assert docks.run("logs", "words").stdout == "".join(
        f"<{each}>" for each in ["red", ' "x" #=', "a\nb", "0", "", *words]
    )


@pytest.mark.parametrize(("name", "command"), [("unknown", []), ("red", ["/bin/absent"])])
def test_a_container_that_cannot_start_is_tried_on_each_node_and_then_fails(docks, name, command):
    assert re.search(
        "StartError: .*(404|/bin/absent)", submit(docks, f"cannot-{name}", name, "--wait", *command, status=1).stderr
    )
    pods = docks.json("get", "pods", "-l", f"job-name=cannot-{name}")["items"]
    assert sorted(pod["spec"]["nodeName"] for pod in pods) == list(NODES)


def test_a_container_outlives_its_agent_and_the_next_one_stops_it_gently(docks):
    script = 'trap "echo stopped >>/shared/marks; exit" TERM; echo begun >>/shared/marks; /bin/sleep 100 & wait'
    container = {"image": f"{docks.registry}/blue:1", "command": [], "args": [script]}
    container["volumeMounts"] = [{"name": "shared", "mountPath": "/shared"}]
    pod = {"volumes": [{"name": "shared", "hostPath": {"path": str(docks.folder)}}]}
    pod["nodeSelector"] = {"kubernetes.io/hostname": "left"}
    docks.run(
        "apply", "--managed", "-f", saved(docks.folder / "job.yaml", workload("Job", container=container, pod=pod))
    )
    until("its start", (docks.folder / "marks").exists)
    docks.kill("left")
    join(docks, "left")
    docks.ready("left")
    assert len(containers(docks, "left")) == 1
    docks.run("delete", "job", "work", "--wait")
    assert (docks.folder / "marks").read_text() == "begun\nstopped\n"
    assert [containers(docks, name) for name in NODES] == [[], []]


def test_a_mount_does_not_show_a_container_the_agents_folders(docks):
    container = {"image": f"{docks.registry}/blue:1", "command": [], "args": ["cd /shared/left; echo * agents/*"]}
    container["volumeMounts"] = [{"name": "shared", "mountPath": "/shared", "readOnly": True}]
    pod = {"volumes": [{"name": "shared", "hostPath": {"path": str(docks.folder)}}]}
    pod["nodeSelector"] = {"kubernetes.io/hostname": "left"}
    job = workload("Job", "nosy", container=container, pod=pod, backoffLimit=0)
    docks.run("apply", "--managed", "-f", saved(docks.folder / "nosy.yaml", job))
    assert docks.ended("nosy")["type"] == "Complete"
    assert docks.run("logs", "nosy").stdout == "agents secrets agents/*\n"

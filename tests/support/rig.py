"""The state machines around one LOG, moved a step at a time, for scripting races."""

import json

from msgspec import msgpack
from msgspec.structs import replace

from asched.commit.committer import Expiry
from asched.config.configuration import load_configuration
from asched.objects.parse import Refusal, parse_message, parse_report
from asched.objects.pod import Pod
from asched.simulation.machines import Machines
from asched.state.records import BINDER, INTAKE, NODES, Entry, WorkerHeartbeat, load_shape, store_shape
from tests.support.manifests import configuration, manifest

DEFAULTS = load_configuration()


def deleted(kind, name, uid=None):
    return {"type": "DELETED", "object": manifest(kind, name, uid=uid)}


class Log(Machines):
    """One state, and whatever observes it. Entries pass through their stored form."""

    def __init__(self, configuration=DEFAULTS):
        super().__init__(configuration)
        self.observers = []
        self.authors = dict(self.state.authors)

    def __getitem__(self, name):
        return self.state.pods[f"default/{name}"]

    def __contains__(self, name):
        return f"default/{name}" in self.state.pods

    def append(self, writer, *records, **fields):
        fields.setdefault("cursor", self.state.cursors[writer])
        fields.setdefault("after_nodes", self.state.after_nodes if writer == INTAKE else 0)
        entry = Entry(writer, self.authors[writer], self.now, list(records), **fields)
        entry = msgpack.decode(msgpack.encode(entry, enc_hook=store_shape), type=Entry, dec_hook=load_shape)
        changes = self.read(entry)
        for observe in self.observers:
            observe(entry, changes)

    def send(self, *messages, **fields):
        """An entry for each, as intake or the nodes service would write it."""
        for message in messages:
            nodes = message.get("object", message)["kind"] == "Node"
            (record,) = parse_message(
                json.dumps(message).encode(), nodes=nodes, inputs=self.configuration.plugin_inputs
            )
            assert not isinstance(record, Refusal), record
            if isinstance(record, Pod) and not record.uid:
                record = replace(record, uid=f"assigned-{self.state.position}")
            self.append(NODES if nodes else INTAKE, record, **fields)

    def report(self, node, about, kind="STATUS"):
        record = parse_report(
            json.dumps({"type": kind, "object": about}).encode(), node, self.configuration.plugin_inputs
        )
        assert not isinstance(record, Refusal), record
        self.append(NODES, record)

    def finish(self, name, phase="Succeeded"):
        self.report(self[name].node, manifest("Pod", name, status={"phase": phase}))

    def release(self, name, node=None, sequence=None):
        metadata = {"annotations": {"asched.io/sequence": str(sequence or self[name].binding)}}
        self.report(node or self[name].node, manifest("Pod", name, metadata=metadata), "RELEASED")

    def decisions(self):
        """The pod, the node and the cause of each, in order. A binding has no cause."""
        return [(each.pod.name, each.pod.node, each.cause) for each in self.state.outputs.decisions]

    def events(self):
        return [(each.pod.name, each.reason) for each in self.state.outputs.notices]


class Rig(Log):
    """With a queue, workers and a binder. `settings` are those of a KubeSchedulerConfiguration."""

    def __init__(self, *messages, workers=("w1",), **settings):
        super().__init__(load_configuration(configuration(**settings)) if settings else DEFAULTS)
        for name in workers:
            self.start_worker(name)
        self.start_binder(Expiry())
        self.start_lender("queue")
        self.observers.append(lambda *_: self.queue.check_invariants())
        self.send(*messages)

    @property
    def queue(self):
        return self.lender.queue

    def lend(self):
        for name in self.workers:
            self.lender.heard(WorkerHeartbeat(name), self.now)
        loans = self.lender.lend(self.now)
        self.queue.check_invariants()
        return loans

    def propose(self, loan=None):
        """By default, for the one loan that the queue has to give."""
        if loan is None:
            (loan,) = self.lend()
        return self.workers[loan.worker].propose(loan)

    def commit(self, *proposals):
        outcomes = self.binder.judge(proposals)
        self.append(BINDER, *outcomes)
        return outcomes

    def settle(self, wait_s=0):
        """Let this much time pass, then try whatever is ready. Returns the names of the pods tried, in order."""
        self.now += wait_s
        tried = []
        while loans := self.lend():
            for loan in loans:
                self.commit(self.propose(loan))
                tried += [key.removeprefix("default/") for key in loan.pods]
            assert len(tried) < 10_000, "the pods never come to rest"
        return tried

    def places(self):
        return {place: size for place, size in self.queue.sizes().items() if size}

"""Counting volumes by place gives what a plain search does, at a cost that does not grow with the cluster."""

from random import Random

import pytest

from asched.objects.node import Node
from asched.objects.parse import parse_manifest
from asched.objects.selectors import matches, selects_node
from asched.objects.storage import PersistentVolume, PersistentVolumeClaim
from asched.snapshot.stock import Places
from tests.engine.test_large_objects import lines_run
from tests.support.clusters import Simulation, scheduler_with
from tests.support.manifests import (
    HOSTNAME,
    ZONE,
    capacity,
    claim,
    configuration,
    csi_driver,
    csi_node,
    node,
    pod,
    profile,
    storage_class,
    volume,
)

ZONES = ("east", "west")
MODES = ("ReadWriteOnce", "ReadOnlyMany")
LOCAL = storage_class("local")


def within(key, values):
    if key == "metadata.name":
        fields = [{"key": key, "operator": "In", "values": [value]} for value in values]
        return {"required": {"nodeSelectorTerms": [{"matchFields": [each]} for each in fields]}}
    return {
        "required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": values}]}]}
    }


def plain_choice(claims, on, state):
    """kube-scheduler's search: the smallest claim first, each taking the smallest volume that is left."""
    taken = {name for each in state.pods.values() if each.node in state.nodes for name in each.volumes.values()}
    volumes = sorted(state.catalog.of(PersistentVolume).values(), key=lambda each: (each.size_bytes, each.key))
    chosen = {}
    for wanted in sorted(claims, key=lambda each: each.size_bytes):
        suiting = (
            each.key
            for each in volumes
            if each.key not in taken
            and each.size_bytes >= wanted.size_bytes
            and set(each.access_modes) >= set(wanted.access_modes)
            and matches(wanted.selector, each.labels)
            and selects_node(each.node_affinity, on.key, on.labels)
        )
        if (name := next(suiting, None)) is None:
            return None
        chosen[wanted.key] = name
        taken.add(name)
    return chosen


@pytest.mark.parametrize("seed", range(6))
def test_feasible_nodes_and_chosen_volumes_are_those_of_a_plain_search(seed, monkeypatch):
    monkeypatch.setattr(Places, "SPARE", 64 if seed % 2 else -15)  # Below 0, idle places are soon forgotten.
    dice = Random(seed)
    names = [f"n{number}" for number in range(10)]

    def some_volume(name):
        where = dice.choices(
            [
                within(dice.choice([HOSTNAME, "metadata.name"]), dice.sample(names, 2)),
                within(ZONE, [dice.choice(ZONES)]),
                None,
            ],
            [8, 2, 1],
        )
        fields = {"size": dice.randint(1, 6), "labels": {"speed": dice.choice("12")}, "nodeAffinity": where[0]}
        return volume(name, storage_class="local", accessModes=MODES[: dice.randint(1, 2)], **fields)

    def some_claim(name):
        needs = dice.choice(
            [{}, {}, {"accessModes": MODES[1:]}, {"selector": {"matchLabels": {"speed": dice.choice("12")}}}]
        )
        return claim(name, storage_class="local", size=dice.randint(1, 5), **needs)

    simulation = Simulation(LOCAL, *(node(name, zone=dice.choice(ZONES)) for name in names[:7]))
    simulation.send(*(some_volume(f"v{number}") for number in range(20)))
    state, engine = simulation.state, simulation.worker.engine
    placed = 0
    for step in range(25):
        simulation.send(node(dice.choice(names), zone=dice.choice(ZONES)), some_volume(f"v{dice.randrange(30)}"))
        simulation.delete(
            dice.choice([node(dice.choice(names)), volume(f"v{dice.randrange(30)}"), pod(f"p{step - 3}")])
        )
        own = [f"c{step}-{number}" for number in range(dice.randint(1, 4))]
        simulation.send(*map(some_claim, own), pod(f"p{step}", claims=own, schedulingGates=[{"name": "wait"}]))
        claims = [state.catalog.of(PersistentVolumeClaim)[f"default/{name}"] for name in own]
        expected = {name: plain_choice(claims, each, state) for name, each in state.catalog.of(Node).items()}
        [check] = [each for each in engine.filters(state.pods[f"default/p{step}"]).checks if each.reserves]
        passes = check.all(engine.snapshot)
        assert {name: passes[engine.snapshot.row_named[name].index] for name in expected} == {
            name: chosen is not None for name, chosen in expected.items()
        }
        simulation.send(pod(f"p{step}", claims=own))
        if (result := state.pods[f"default/p{step}"]).node:
            assert result.volumes == expected[result.node]
            placed += 1
        else:
            simulation.delete(pod(f"p{step}"))
    assert 0 < placed < 25


def test_with_capacity_all_rows_get_the_verdicts_and_scores_that_each_gets_alone():
    dice = Random(1)
    names = [f"n{number}" for number in range(8)]
    east = [{"matchLabelExpressions": [{"key": ZONE, "values": ["east"]}]}]
    classes = [
        storage_class(name, provisioner="csi.example.com", allowedTopologies=zones)
        for name, zones in (("a", []), ("b", east))
    ]
    curve = {"shape": [{"utilization": 0, "score": 10}, {"utilization": 100, "score": 1}]}
    nodes = [node(name, zone=dice.choice(ZONES)) for name in names]
    simulation = Simulation(
        *classes, csi_driver(), *nodes, config=configuration(profile(args={"VolumeBinding": curve}))
    )
    engine = simulation.worker.engine
    rows = [engine.snapshot.row_named[name] for name in names]
    answers = set()
    for _ in range(60):
        labels = dice.choice(
            [{ZONE: dice.choice(ZONES)}, {HOSTNAME: dice.choice(names)}, {HOSTNAME: dice.choice(names)}]
        )
        sizes = {"size": dice.randint(1, 20), "largest": dice.choice([None, 3])}
        simulation.send(
            capacity(f"s{dice.randrange(9)}", storage_class=dice.choice("aab"), labels=labels, **sizes),
            volume(f"v{dice.randrange(3)}", storage_class=dice.choice("ab"), nodes=[dice.choice(names)], size=5),
            claim(dice.choice("xyz"), storage_class=dice.choice("aab"), size=dice.randint(1, 6)),
        )
        known = [each.name for each in simulation.state.catalog.of(PersistentVolumeClaim).values()]
        plan = engine.plan(parse_manifest("Pod", pod("new", claims=dice.sample(known, dice.randint(1, len(known))))))
        [score] = [rating for plugin, rating, _ in plan.ratings if plugin.name == "VolumeBinding"]
        for rule in (*(check for check in plan.checks if check.reserves), score):
            alone = [rule.one(row, engine.snapshot) for row in rows]
            assert rule.all(engine.snapshot)[[row.index for row in rows]].tolist() == alone
            answers |= {(getattr(rule, "reason", "score"), each) for each in alone}
    assert ("node(s) did not have enough free storage", False) in answers
    assert len(answers) > 15


def local_disks(name, number):
    return [volume(f"{name}-{disk}", storage_class="local", nodes=[name], size=f"{number + 9}Gi") for disk in "abc"]


def zonal_disks(name, number):
    where = within(ZONE, [ZONES[number % 2]])
    return [volume(f"{name}-{disk}", storage_class="local", nodeAffinity=where) for disk in "abc"]


def reported_capacity(name, number):
    return [capacity(name, storage_class="cloud", size=f"{number + 9}Gi", labels={HOSTNAME: name})]


def full_of_attachments(name, number):
    """All nodes but a few are at their limit."""
    used = volume(name, storage_class="cloud", claimRef={"name": name}), claim(name, storage_class="cloud", volume=name)
    everywhere = capacity("all", storage_class="cloud", size="9Gi", labels={})
    return [csi_node(name, 9 if number < 4 else 1), everywhere, *used, pod(name, node=name, claims=[name])]


@pytest.mark.parametrize(
    ("on_each_node", "of_class"),
    [(local_disks, "local"), (zonal_disks, "local"), (reported_capacity, "cloud"), (full_of_attachments, "cloud")],
)
def test_a_pod_and_the_changes_around_it_cost_the_same_in_a_larger_cluster(on_each_node, of_class):
    def work(size):
        objects = [LOCAL, storage_class("cloud", provisioner="csi.example.com"), csi_driver()]
        for number in range(size):
            objects += node(f"n{number}", zone=ZONES[number % 2]), *on_each_node(f"n{number}", number)
        scheduler = scheduler_with(*objects)

        def replica(name):
            own = [f"{name}-data", f"{name}-log"]
            for each in own:
                scheduler.apply(claim(each, storage_class=of_class))
            assert scheduler.schedule(pod(name, claims=own)).node
            scheduler.apply(volume(f"{name}-made", storage_class=of_class, claimRef={"name": own[0]}))
            scheduler.apply(claim(own[0], storage_class=of_class, volume=f"{name}-made"))
            scheduler.apply(volume(f"{name}-new", storage_class="local", nodes=["n1"]))

        for name in ("first", "second", "third"):
            replica(name)
        return lines_run(lambda: replica("fourth"))

    assert work(160) < 1.15 * work(40)

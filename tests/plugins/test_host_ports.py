"""Ports are kept as bits in blocks, which must clash just as the ports do."""

from random import Random

from asched.objects.pod import HostPort
from asched.snapshot.holdings import Holdings, clash, hold_of_ports

ANY = "0.0.0.0"


def plain_clash(wanted, held):
    return any(
        (one.port, one.protocol) == (other.port, other.protocol) and (one.ip == other.ip or ANY in (one.ip, other.ip))
        for one in wanted
        for other in held
    )


def test_ports_clash_on_the_same_number_and_protocol_unless_their_addresses_differ():
    rng = Random(0)
    choices = [1, 63, 64, 65, 127, 128, 65535], ["TCP", "UDP"], [ANY, "10.0.0.1", "10.0.0.2"]
    pods = [tuple({HostPort(*map(rng.choice, choices)) for _ in range(rng.randint(1, 4))}) for _ in range(60)]
    holdings = Holdings()
    for index, ports in enumerate(pods):
        holdings.count(hold_of_ports(ports), index, 1)
    for wanted in pods:
        expected = [plain_clash(wanted, held) for held in pods]
        assert [clash(hold_of_ports(wanted), hold_of_ports(held)) for held in pods] == expected
        assert holdings.clashes(hold_of_ports(wanted), len(pods)).tolist() == expected

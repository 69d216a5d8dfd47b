import hashlib
import json
import logging
import os
import traceback
from base64 import b32encode, urlsafe_b64encode

import anyio
import nats.errors
import nkeys
import pytest
from rich.pretty import pretty_repr

from asched.bus.jetstream import streams
from asched.bus.jetstream.client import NatsClient
from asched.bus.jetstream.connection import Access, connect, retrying
from asched.bus.jetstream.errors import RefusedError
from asched.bus.jetstream.reader import Reader
from tests.support.jetstream import PATIENCE_S, STREAM, take
from tests.support.nats import Server, certificate, version

pytestmark = [pytest.mark.anyio, pytest.mark.server]

SECRET = "hunter2"
PASSWORD = f'authorization {{ user: ann, password: "{SECRET}@,/" }}'
TOKEN = f"authorization {{ token: {SECRET} }}"


@pytest.fixture(autouse=True)
def secrets_stay_out_of_logs(caplog):
    caplog.set_level(logging.DEBUG)
    yield
    assert SECRET not in "".join(map(logging.Formatter().format, caplog.get_records("call")))


async def admitted(access):
    async with connect(access, name="test", patience_s=PATIENCE_S) as connection:
        await connection.flush()
        return connection.connected


async def refusal(access):
    with pytest.raises(RefusedError) as caught:
        await admitted(access)
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


@pytest.mark.parametrize(
    ("url", "where"),
    [
        ("localhost", "nats://localhost:4222"),
        ("nats://ann:hunter2@a:1", "nats://a:1"),
        ("tls://hunter2@[::1]", "tls://[::1]:4222"),
        ("nats://ann:hunter2@a:1, nats://ann:hunter2@b:2", "nats://a:1,nats://b:2"),
        ("nats://hunter2,@/#hunter2@a:1,b:2", "nats://a:1,nats://b:2"),
        ("nats://ann:hunter2", "<invalid URL>"),
        ("nats://a:1?token=hunter2", "<invalid URL>"),
        ("http://hunter2@a", "<invalid URL>"),
        ("nats://a:99999", "<invalid URL>"),
        ("", "<invalid URL>"),
    ],
)
def test_access_shows_no_secret(url, where):
    access = Access(url, user="ann", password=SECRET, token=SECRET)
    assert access.where == where
    assert SECRET not in f"{access} {access!r} {pretty_repr(access)}"


@pytest.mark.parametrize(
    ("config", "login", "options"),
    [
        pytest.param(PASSWORD, "", {"user": "ann", "password": f"{SECRET}@,/"}, id="password"),
        pytest.param(PASSWORD, f"ann:{SECRET}%40,/@", {}, id="password in the URL"),
        pytest.param(TOKEN, "", {"token": SECRET}, id="token"),
        pytest.param(TOKEN, f"{SECRET}@", {}, id="token in the URL"),
    ],
)
async def test_only_the_right_secret_is_admitted(config, login, options):
    with Server(config) as server:
        url = f"nats://{login}127.0.0.1:{server.port}"
        assert await admitted(Access(url, **options))
        wrong = {name: value + "x" for name, value in options.items()}
        assert "authorization" in await refusal(Access(url.replace(SECRET, SECRET + "x"), **wrong))
        assert "authorization" in await refusal(Access(server.url))


async def test_secret_that_stops_working_ends_the_connection():
    with Server(TOKEN) as server:
        async with connect(Access(server.url, token=SECRET), name="test") as connection:
            await streams.ensure(connection, STREAM)
            async with Reader(connection, "S", 0) as reader:
                server.config = "authorization { token: other }"
                server.restart()
                with pytest.raises(RefusedError, match="authorization"):
                    await take(reader, 1)
            with pytest.raises(RefusedError, match="authorization"):
                await retrying(connection.flush)


async def test_bad_settings_are_refused_by_name(nats_server, tmp_path):
    junk = tmp_path / "junk"
    junk.write_text(SECRET)
    for options, cause in [
        ({"url": f"nats://ann:{SECRET}"}, "URL is invalid"),
        ({"url": nats_server.url.replace("nats", "tls")}, "does not offer TLS"),
        ({"password": SECRET}, "without a user"),
        ({"credentials": tmp_path / SECRET}, "No such file"),
        ({"credentials": junk}, "no user nkey seed"),
        ({"tls_ca": junk}, "CA file"),
        ({"tls_cert": junk}, "certificate and key"),
        ({"tls_key": junk}, "without its certificate"),
        ({"inbox_prefix": "a b"}, "inbox prefix"),
    ]:
        assert cause in await refusal(Access(**{"url": nats_server.url} | options))


def new_key(kind):
    return nkeys.from_seed(bytearray(nkeys.encode_seed(os.urandom(32), kind)))


def jwt(issuer, subject, claims):
    def encoded(data):
        return urlsafe_b64encode(data).rstrip(b"=")

    body = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "nats": claims | {"version": 2}}
    body["jti"] = b32encode(hashlib.sha256(subject.public_key).digest()).decode()
    signed = encoded(b'{"typ":"JWT","alg":"ed25519-nkey"}') + b"." + encoded(json.dumps(body).encode())
    return (signed + b"." + encoded(issuer.sign(signed))).decode()


async def test_only_the_right_nkey_is_admitted(tmp_path):
    user, path = new_key(nkeys.PREFIX_BYTE_USER), tmp_path / "seed"
    with Server(f"authorization {{ users: [{{ nkey: {user.public_key.decode()} }}] }}") as server:
        path.write_bytes(user.seed)
        assert await admitted(Access(server.url, credentials=path))
        path.write_bytes(new_key(nkeys.PREFIX_BYTE_USER).seed)
        assert "authorization" in await refusal(Access(server.url, credentials=path))


async def test_only_credentials_signed_by_the_account_are_admitted(tmp_path):
    operator, user = new_key(nkeys.PREFIX_BYTE_OPERATOR), new_key(nkeys.PREFIX_BYTE_USER)
    account, stranger = new_key(nkeys.PREFIX_BYTE_ACCOUNT), new_key(nkeys.PREFIX_BYTE_ACCOUNT)
    limits = {"subs": -1, "data": -1, "payload": -1}
    account_jwt = jwt(operator, account, {"type": "account", "limits": limits | {"conn": -1}})
    config = f"""
        operator: "{jwt(operator, operator, {"type": "operator"})}"
        resolver: MEMORY
        resolver_preload {{ {account.public_key.decode()}: "{account_jwt}" }}
    """

    def signed_by(issuer):
        path = tmp_path / "user.creds"
        path.write_text(
            f"-----BEGIN NATS USER JWT-----\n{jwt(issuer, user, {'type': 'user'} | limits)}\n"
            "------END NATS USER JWT------\n\n"
            f"-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n------END USER NKEY SEED------\n"
        )
        return Access(server.url, credentials=path)

    with Server(config, jetstream=False) as server:
        assert await admitted(signed_by(account))
        assert "authorization" in await refusal(signed_by(stranger))


async def test_tls_checks_both_sides_and_outlasts_a_restart(tmp_path):
    (cert, key), (own, own_key) = certificate(tmp_path, "server"), certificate(tmp_path, "client")
    with Server(f'tls {{ cert_file: "{cert}", key_file: "{key}", ca_file: "{own}", verify: true }}') as server:
        assert "not trusted" in await refusal(Access(server.url, tls_ca=own, tls_cert=own, tls_key=own_key))
        assert "client certificate" in await refusal(Access(server.url, tls_ca=cert))
        async with connect(Access(server.url, tls_ca=cert, tls_cert=own, tls_key=own_key), name="test") as connection:
            await streams.ensure(connection, STREAM)
            server.restart()
            assert await retrying(lambda: connection.store("s.a", bytes(2**19))) == 1


@pytest.mark.skipif(version() < (2, 10), reason="needs nats-server 2.10")
@pytest.mark.parametrize("wait_s", [0.5, 10], ids=["it gives up first", "the client gives up first"])
async def test_tls_works_with_a_server_that_shakes_hands_first(tmp_path, wait_s):
    cert, key = certificate(tmp_path, "server")
    tls = f'tls {{ cert_file: "{cert}", key_file: "{key}", handshake_first: true, timeout: {wait_s} }}'
    with Server(tls) as server:
        async with connect(Access(server.url, tls_ca=cert), name="test", patience_s=PATIENCE_S) as connection:
            await streams.ensure(connection, STREAM)
            assert await connection.store("s.a", b"") == 1


async def test_a_tls_connection_ends_without_a_warning_from_asyncio(tmp_path, caplog):
    cert, key = certificate(tmp_path, "server")
    with Server(f'tls {{ cert_file: "{cert}", key_file: "{key}" }}') as server:
        async with connect(Access(server.url, tls_ca=cert), name="test", patience_s=PATIENCE_S) as connection:
            await connection.flush()
    assert [record.message for record in caplog.records if record.levelname == "WARNING"] == []


async def test_tls_refuses_a_certificate_for_another_host(tmp_path):
    cert, key = certificate(tmp_path, "server", address="127.0.0.2")
    with Server(f'tls {{ cert_file: "{cert}", key_file: "{key}" }}') as server:
        assert "mismatch" in await refusal(Access(server.url, tls_ca=cert))


PERMISSIONS = """authorization { users: [
    { user: admin, password: x }
    { user: node, password: x, permissions: {
        subscribe: ["mine.>"]
        publish: ["s.Mine", "$JS.API.CONSUMER.CREATE.S.*.s.Mine", "$JS.API.CONSUMER.MSG.NEXT.S.*"]
    } }
    { user: idle, password: x, permissions: { publish: ["$JS.API.CONSUMER.CREATE.>"] } }
] }"""


async def test_permissions_confine_a_user_and_surface_on_the_call(quick_heartbeats):
    with Server(PERMISSIONS) as server, anyio.fail_after(PATIENCE_S):
        async with (
            connect(Access(server.url, "admin", "x"), name="admin") as admin,
            connect(Access(server.url, "node", "x", inbox_prefix="mine"), name="node") as node,
            connect(Access(server.url, "node", "x"), name="wrong inbox") as deaf,
            connect(Access(server.url, "idle", "x"), name="no pulls") as idle,
        ):
            await streams.ensure(admin, STREAM)
            first, denied, second = await node.store_many([("s.Mine", b"1"), ("s.Other", b""), ("s.Mine", b"2")])
            assert (first, type(denied), second) == (1, RefusedError, 2)
            async with Reader(node, "S", 1, subject="s.Mine") as reader:
                assert [message.data for message in await reader.read()] == [b"2"]
            for user, subject, cause in [(node, "s.Other", "CREATE"), (node, "", "CREATE"), (idle, "", "NEXT")]:
                async with Reader(user, "S", 0, subject=subject) as reader:
                    with pytest.raises(RefusedError, match=cause):
                        await reader.read()
            with pytest.raises(RefusedError, match="subscription to theirs"):
                await node.subscribe("theirs", print)
            await node.publish("s.Other", b"")
            with pytest.raises(RefusedError, match=r"publish to s\.Other"):
                await node.flush()
            with pytest.raises(RefusedError, match="subscription to _INBOX"):
                await deaf.store("s.Mine", b"")


async def test_a_login_that_a_reload_has_cut_short_is_tried_again(monkeypatch):
    start = NatsClient.start
    faults = [nats.errors.Error("nats: 'Authorization Violation'")]

    async def start_during_a_reload(client, options):
        if faults:
            raise faults.pop()
        await start(client, options)

    monkeypatch.setattr(NatsClient, "start", start_during_a_reload)
    with Server(TOKEN) as server:
        assert await admitted(Access(server.url, token=SECRET))

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import support

from towline import Sandbox


def test_a_token_and_rules(gateway_url, monkeypatch):
    token = support.token_for(gateway_url, "ann")
    monkeypatch.delenv("TOWLINE_ADMIN_KEY")
    with Sandbox.create(base_url=gateway_url + "/", token=token, preset="read-only", rules=["write:/out"]) as sandbox:
        assert repr(sandbox) == f"<Sandbox {sandbox.sandbox_id}>"
        assert support.sandboxes_of(gateway_url, "ann") == 1
        sandbox.write_file("out", "")
        with pytest.raises(PermissionError):
            sandbox.write_file("other", "")
    assert support.sandboxes_of(gateway_url, "ann") == 0


def test_a_user_id_beside_a_token_is_not_ignored(gateway_url):
    with Sandbox.create(gateway_url, "fay", token=support.token_for(gateway_url, "root", "admin")):
        assert support.sandboxes_of(gateway_url, "fay") == 1
    with pytest.raises(PermissionError, match="another user"):
        Sandbox.create(gateway_url, "fay", token=support.token_for(gateway_url, "gus"))


def test_a_codebase(gateway_url, tmp_path):
    (tmp_path / "main.py").write_text("print(42)")
    archive = subprocess.check_output(["tar", "czf", "-", "-C", tmp_path, "."])
    codebase = support.api(gateway_url, "codebases", support.token_for(gateway_url, "hal"), archive)["id"]
    with Sandbox.create(base_url=gateway_url, user_id="hal", codebase_id=codebase) as sandbox:
        assert sandbox.run("python3 main.py").stdout == "42\n"
    with pytest.raises(FileNotFoundError, match="no codebase"):
        Sandbox.create(gateway_url, "ida", codebase_id=codebase)


def test_collection_and_exit_release(gateway_url):
    Sandbox.create(gateway_url, "bob").run("true")
    gc.collect()
    support.eventually(lambda: support.sandboxes_of(gateway_url, "bob") == 0)
    program = "import sys, towline; kept = towline.Sandbox.create(sys.argv[1], 'bob')"
    subprocess.run([sys.executable, "-c", program, gateway_url], check=True)
    assert support.sandboxes_of(gateway_url, "bob") == 0


def test_an_attached_daemon(gateway_url, pairing, here):
    sleep, token = support.Sleep(), support.token_for(gateway_url, "root", "admin")
    with ThreadPoolExecutor() as pool, Sandbox.create(gateway_url, token=token, pairing=pairing) as sandbox:
        sandbox.write_file(here, "through the gateway")
        pool.submit(sandbox.run, sleep.command, timeout=None)
        sleep.wait_until_running()
    sleep.wait_until_gone()
    with Sandbox.connect(pairing) as direct:
        assert direct.read_file(here) == "through the gateway"


def test_bad_credentials_are_named_and_not_shown(gateway_url, monkeypatch):
    monkeypatch.setenv("TOWLINE_ADMIN_KEY", "hunter2")
    for kind, url, options in [
        (PermissionError, gateway_url, {"user_id": "ann"}),
        (PermissionError, gateway_url, {"token": "hunter2"}),
        (ValueError, gateway_url, {"token": "hunter2\nX: y"}),
        (ValueError, gateway_url, {}),
        (ValueError, gateway_url.replace("//", "//ann:hunter2@"), {"user_id": "ann"}),
        (ValueError, gateway_url.removeprefix("http://"), {"user_id": "ann"}),
    ]:
        with pytest.raises(kind) as caught:
            Sandbox.create(url, **options)
        assert "hunter2" not in repr(caught.value)


def test_a_lost_sandbox_is_not_a_missing_file(gateway_url):
    with Sandbox.create(gateway_url, "cy") as sandbox:
        token = support.token_for(gateway_url, "cy")
        support.api(gateway_url, "sandbox/release", token, {"sandbox_id": sandbox.sandbox_id})
        with pytest.raises(ConnectionError, match="no longer has"):
            sandbox.read_file("a")


def test_a_silent_or_dead_gateway_is_an_error(gateway_binary, tmp_path):
    sleep = support.Sleep()
    with ThreadPoolExecutor() as pool, support.gateway(gateway_binary, tmp_path) as gateway:
        sandbox = Sandbox.create(gateway.ready["url"], "dee")
        call = pool.submit(sandbox.run, sleep.command, timeout=None)
        sleep.wait_until_running()
        with support.frozen(gateway), pytest.raises(OSError, match=r"has not answered|timed out"):
            Sandbox.create(gateway.ready["url"], "dee", patience=0.2)
        gateway.kill()
        for attempt in call.result, sandbox.list_files, sandbox.close:
            with pytest.raises(ConnectionError, match="cannot be reached"):
                attempt()


def test_an_expired_token_is_renewed_and_a_rate_limit_waited_out():
    tokens, refusals, seen = iter(["first", "second"]), [(429, {"Retry-After": "1"}), (401, {})], []

    def answer(path, headers, body):
        if path.endswith("/token"):
            return 200, {}, {"access_token": next(tokens)}
        if not path.endswith("/call"):
            return 200, {}, {"sandbox_id": "s"}
        seen.append((headers["Authorization"], body["id"]))
        return (*refusals.pop(), {"ok": False}) if refusals else (200, {}, {"ok": True})

    with support.mock_server(answer) as url:
        Sandbox.create(url, "eve").close()
    assert seen == [(f"Bearer {token}", seen[0][1]) for token in ("first", "second", "second")]


def test_a_cluster_is_waited_for_but_not_a_gateway_that_names_no_time():
    refusals = [(503, {}), (503, {"Retry-After": "1"})]

    def answer(path, *_):
        if path.endswith("/acquire") and refusals:
            return *refusals.pop(), {"ok": False, "error": "unavailable", "message": f"{len(refusals)} left"}
        return 200, {}, {"ok": True, "sandbox_id": "s"}

    with support.mock_server(answer) as url, pytest.raises(OSError, match="0 left"):
        Sandbox.create(url, token="t")


def test_another_kind_of_server_is_named_and_its_redirect_not_followed():
    paths = []

    def answer(path, *_):
        paths.append(path)
        return 307, {"Location": "/elsewhere"}, b"<html>Sign in"

    with support.mock_server(answer) as url, pytest.raises(ConnectionError, match=r"HTTP 307.*Sign in"):
        Sandbox.create(f"{url}/under", token="t")
    assert paths == ["/under/api/v1/sandbox/acquire"]

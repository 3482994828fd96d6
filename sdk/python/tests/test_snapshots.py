import asyncio

import pytest

from towline import AsyncSandbox, Sandbox


def test_taking_restoring_and_starting_from_a_snapshot(gateway_url):
    with Sandbox.create(gateway_url, "snap") as sandbox:
        sandbox.write_file("a", "one")
        snapshot = sandbox.take_snapshot("ready")
        assert (snapshot.name, snapshot.sandbox_id) == ("ready", sandbox.sandbox_id)
        sandbox.create_session().run("echo two > a")
        sandbox.restore_snapshot(snapshot.id)
        assert sandbox.read_file("a") == "one"
        assert sandbox.list_snapshots() == [snapshot]
    with pytest.raises(ConnectionError, match="closed"):
        sandbox.take_snapshot()

    async def start_another():
        async with AsyncSandbox.create(gateway_url, "snap", snapshot_id=snapshot.id) as other:
            assert await other.list_snapshots() == []
            assert await other.list_snapshots(all=True) == [snapshot]
            await other.delete_snapshot(snapshot.id)
            with pytest.raises(FileNotFoundError, match="no snapshot"):
                await other.restore_snapshot(snapshot.id)
            assert await other.read_file("a") == "one"

    asyncio.run(start_another())


def test_a_folder_has_no_snapshots(pairing):
    with Sandbox.connect(pairing) as sandbox, pytest.raises(ValueError, match="from a gateway"):
        sandbox.take_snapshot()

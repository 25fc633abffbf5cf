"""A bucket is moto's, on loopback."""

import shutil

import boto3
import pytest
from moto.server import ThreadedMotoServer

from study.folder.backup import Backup
from study.folder.layout import Folder
from study.folder.ledger import Ledger
from tests.support.commands import free_port
from tests.support.studies import trials
from trainables.errors import InputError


@pytest.fixture(params=["folder", "bucket"])
def destination(request, tmp_path, monkeypatch):
    if request.param == "folder":
        yield str(tmp_path / "safe")
        return
    for name, value in {"EC2_METADATA_DISABLED": "true", "ACCESS_KEY_ID": "x", "SECRET_ACCESS_KEY": "x"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    port = free_port()
    (server := ThreadedMotoServer("127.0.0.1", port, verbose=False)).start()
    bucket = f"studies-{port}"
    boto3.client("s3", "us-east-1", endpoint_url=f"http://127.0.0.1:{port}").create_bucket(Bucket=bucket)
    yield f"s3://{bucket}/safe?endpoint_override=127.0.0.1:{port}&scheme=http&region=us-east-1"
    server.stop()


def files(folder):
    kept = (path for path in folder.root.rglob("[!.]*") if path.is_file() and path.suffix != ".db")
    return {path.relative_to(folder.root): path.read_bytes() for path in kept}


@pytest.fixture
def old(finished, tmp_path):
    return Folder(shutil.copytree(finished[0], tmp_path / "old" / "small"))


def test_a_backup_mirrors_the_study_and_fills_a_new_folder(old, destination, tmp_path):
    backup = Backup(destination, tmp_path, old)
    assert not backup.restore()
    backup.save()
    next(old.store.glob("*.weights")).unlink()
    (old.store / "new.state").write_bytes(b"new")
    backup.save()
    assert backup.failure is None

    (new := Folder(tmp_path / "new" / "small")).root.mkdir(parents=True)
    assert Backup(destination, tmp_path, new).restore()
    assert (files(new), trials(new.root)) == (files(old), trials(old.root))


def test_a_backup_is_never_overwritten_by_another_study_or_an_older_copy(old, tmp_path):
    Backup("safe", tmp_path, old).save()
    with (database := Ledger(old.ledger)._database):
        database.execute("DELETE FROM evaluations WHERE trial = 3")
    with pytest.raises(InputError, match="further on"):
        Backup("safe", tmp_path, old).restore()
    old.lock.write_text(old.lock.read_text().replace("\nid: ", "\nid: another"))
    with pytest.raises(InputError, match="another study"):
        Backup("safe", tmp_path, old).restore()


def test_a_backup_that_cannot_be_written_is_told_and_ends_nothing(old, tmp_path):
    backup = Backup("safe", tmp_path, old)
    (tmp_path / "safe").touch()
    backup.save()
    assert backup.failure

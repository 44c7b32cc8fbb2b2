"""PostgreSQL is met as people have it: replicated, read-only, shared, and with odd passwords."""

import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from kueue_gc.config.history import HistorySettings
from kueue_gc.core.errors import ConfigError
from kueue_gc.doctor.history import check_history
from kueue_gc.history.store.database import Database
from kueue_gc.history.store.writer import StoreWriter, open_store
from tests.history.recording.process import Process
from tests.history.simulated import Simulated
from tests.history.store.test_failures import settings
from tests.history.stores import fill, ledger, make_record, ran, sql
from tests.lab.mounts import mount_small_disk, with_own_mounts
from tests.lab.postgres import Postgres
from tests.lab.waiting import wait_for

ONE = make_record("a/one", ran(0, 1))


def doctor(url):
    check = check_history(settings(url))
    return check.grade, check.detail


def new_user(postgres, url, password="s3cr3t"):
    database = url.rpartition("/")[2]
    postgres.sql(f"CREATE ROLE {database}_user LOGIN PASSWORD '{password}'")
    return f"{database}_user", postgres.url(database, password, f"{database}_user")


def test_doctor_warns_of_asynchronous_replication_and_the_loss_in_a_failover_is_logged(tmp_path):
    with Postgres(durable=True) as primary:
        owners = primary.database()
        database = owners.rpartition("/")[2]
        user, url = new_user(primary, owners)  # Such a user may not see the details of replication.
        sql(owners, f"GRANT CREATE ON SCHEMA public TO {user}")
        urls = [url]
        process = Process(tmp_path / "unused", store=StoreWriter(Database(lambda: urls[-1], writer=True), "prod"))
        early, late, deleted = Simulated("early"), Simulated("late"), Simulated("deleted").finish()
        process.lists(early)
        process.until(100)
        assert doctor(url)[0] == "ok"

        with closing(process.store), Postgres(standby_of=primary) as standby:
            standbys = standby.url(database, "s3cr3t", user)
            wait_for(lambda: primary.sql("SELECT 1 FROM pg_stat_replication"), "the standby to connect", 60)
            assert doctor(standbys)[1].endswith("cannot be written: it is a standby; connect to the primary")
            grade, detail = doctor(url)
            assert (grade, "replication is asynchronous" in detail) == ("warning", True)

            def set_on_primary(setting):
                primary.sql(f"ALTER SYSTEM SET {setting}")
                primary.sql("SELECT pg_reload_conf()")

            set_on_primary("synchronous_standby_names = '*'")
            wait_for(lambda: doctor(url)[0] == "ok", "doctor to be content", 60)
            assert doctor(f"{url}?options=-csynchronous_commit%3Dlocal")[0] == "warning"
            set_on_primary("synchronous_standby_names = ''")

            standby.stop()
            process.now += 100
            process.watches(late)
            process.watches(deleted, deleted=True)
            assert process.record(deleted)
            primary.stop()
            standby.start()
            standby.sql("SELECT pg_promote()")
            urls.append(standbys)
            with capture_logs() as logs:
                process.until(300)
                process.until(301)
            process.lists_if_asked(early, late)

            assert [each["event"] for each in logs] == ["history_unavailable", "history_lost", "history_available"]
            assert (logs[1]["since"], logs[1]["until"]) == ("2026-03-02T00:01:40Z", "2026-03-02T00:03:20Z")
            assert [bool(process.record(each)) for each in (early, late, deleted)] == [True, True, False]


def test_doctor_warns_that_fsync_is_off(postgres):
    grade, detail = doctor(postgres.database())
    assert (grade, "fsync is off" in detail, "replication" in detail) == ("warning", True, False)


def fill_the_servers_disk(folder):
    tempfile.tempdir = folder
    with Postgres() as server:
        fill(url := server.database(), [ONE])
        assert "can be written" in doctor(url)[1]
        with suppress(OSError), (filler := Path(folder, "filler")).open("wb", buffering=0) as file:
            while True:
                file.write(bytes(2**16))
        grade, detail = doctor(url)
        assert (grade, "disk is full" in detail) == ("problem", True), detail
        filler.unlink()
        assert "can be written" in doctor(url)[1]


def fill_a_small_disk_as_nobody(folder):
    """Only root may mount, and PostgreSQL refuses to run as root."""
    mount_small_disk(folder, 96)
    code = f"from {__name__} import fill_the_servers_disk; fill_the_servers_disk({str(folder)!r})"
    subprocess.run(["unshare", "--map-user=nobody", "--map-group=65534", sys.executable, "-c", code], check=True)


def test_doctor_does_not_call_a_server_with_a_full_disk_writable(tmp_path):
    with_own_mounts(fill_a_small_disk_as_nobody, tmp_path)


def test_a_limit_on_temporary_files_is_not_taken_for_a_full_disk(postgres):
    assert "can be written" in doctor(f"{postgres.database()}?options=-ctemp_file_limit%3D0")[1]


def test_doctor_calls_a_store_writable_only_for_a_user_who_can_write_it(postgres):
    fill(owners := postgres.database(), [ONE])
    user, url = new_user(postgres, owners)
    sql(owners, f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {user}")
    assert "lacks USAGE on the sequence" in doctor(url)[1]
    sql(owners, f"GRANT USAGE ON workloads_id_seq TO {user}")
    for right, table in (("UPDATE", "workloads"), ("DELETE", "runs"), ("INSERT", "recordings")):
        sql(owners, f"REVOKE {right} ON {table} FROM {user}")
        assert f"cannot be written: the user lacks {right} on the table {table}" in doctor(url)[1]
        sql(owners, f"GRANT {right} ON {table} TO {user}")
    assert "can be written" in doctor(url)[1]
    fill(url, [make_record("a/two", ran(0, 1))], recorded=[(1, 2)])

    sql(owners, "UPDATE kueue_gc_format SET version_num = '1'")
    assert "cannot be written: it has an older format" in doctor(url)[1]
    assert "can be written" in doctor(owners)[1]
    sql(owners, f"ALTER ROLE {user} SET default_transaction_read_only = on")
    grade, detail = doctor(url)
    assert (grade, "cannot be written: default_transaction_read_only is on" in detail) == ("problem", True)


def test_a_user_with_a_schema_of_their_own_is_not_troubled_by_tables_in_public(postgres):
    user, url = new_user(postgres, owners := postgres.database())
    sql(
        owners, f"CREATE TABLE runs (mine text); CREATE TABLE workloads (mine text); CREATE SCHEMA AUTHORIZATION {user}"
    )
    assert "can be written" in doctor(url)[1]
    with ledger(url) as store:
        store.save([ONE])
        assert store.load([ONE.uid]) == {ONE.uid: ONE}
    assert sql(owners, f"SELECT (SELECT count(*) FROM public.runs), count(*) FROM {user}.runs") == [(0, 1)]


@pytest.mark.parametrize("password", ["s3cr3t[", "]s3cr3t", "a[s3cr3t]b"])
def test_a_password_may_hold_brackets(postgres, password):
    user, url = new_user(postgres, owners := postgres.database(), password)
    sql(owners, f"GRANT CREATE ON SCHEMA public TO {user}")
    with closing(open_store(settings(url))) as store:
        store.save([ONE])
    assert settings(url).model_dump(mode="json")["history"]["url"] == "**********"


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("postgresql://me:s3cr3t@127.0.0.1/history?sslmode=require&schema=public", "the parameter schema,"),
        ("postgresql://me:s3cr3t@127.0.0.1/history?sslMode=require", "the parameter sslMode,"),
        ("postgresql://127.0.0.1/history?passwd=s3cr3t", "the parameter passwd,"),
        ("postgresql://127.0.0.1/history?password=a&s3cr3t=b", "a bad parameter after the password"),
        ("postgresql://127.0.0.1/history?password=s3cr3t%zz", "is not like"),
        ("postgresql://127.0.0.1/history?s3cr3t", "is not like"),
        ("postgresql://127.0.0.1:a?s3cr3t=b", "is not like"),
    ],
)
def test_an_unknown_parameter_is_named_unless_it_may_be_part_of_a_password(url, problem):
    with pytest.raises(ConfigError, match=problem) as caught:
        settings(url)
    assert "s3cr3t" not in str(caught.value)


@pytest.mark.parametrize("rest", ["/history&password=s3cr3t", "/history;Password=s3cr3t", " password=s3cr3t"])
def test_a_password_that_would_pass_for_part_of_the_name_is_refused(rest, tmp_path):
    (file := tmp_path / "url").write_text(f"postgresql://127.0.0.1{rest}")
    with pytest.raises(ConfigError, match="before its first parameter") as caught:
        HistorySettings.model_validate({"urlFile": str(file)}).read_url()
    assert "s3cr3t" not in str(caught.value)

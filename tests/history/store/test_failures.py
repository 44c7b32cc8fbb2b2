"""Whatever is wrong with a store gets one clear line, without the password, and loses nothing."""

import os
import signal
from contextlib import closing

import pytest

from kueue_gc.config.history import is_postgresql
from kueue_gc.core.errors import ConfigError, OperationError
from kueue_gc.doctor.history import check_history
from kueue_gc.history.store import postgresql, sqlite
from kueue_gc.history.store.backend import OlderFormat
from kueue_gc.history.store.database import Database
from kueue_gc.history.store.reader import read_store
from kueue_gc.history.store.writer import open_store
from tests.core.planning import settings_of
from tests.history.store.test_formats import put_saved_store
from tests.history.stores import at, connect, fill, ledger, make_record, ran, sql
from tests.lab.postgres import PASSWORD, Postgres
from tests.lab.product import run

ONE, TWO = make_record("a/one", ran(0, 1)), make_record("a/two")


def settings(url):
    return settings_of({"clusterName": "prod", "history": {"url": str(url)}})


def failure(action):
    with pytest.raises(OperationError) as caught:
        action()
    line = str(caught.value)
    assert (line.startswith("history store "), "\n" in line, "s3cr3t" in line) == (True, False, False), line
    return line


def read(url):
    with read_store(settings(url).history.read_url, at(0)):
        pass


def assert_refused(url, problem):
    """By a writer, a reader and `doctor` alike."""
    assert problem in failure(lambda: fill(url, [ONE]))
    assert problem in failure(lambda: read(url))
    check = check_history(settings(url))
    assert (check.grade, problem in check.detail) == ("problem", True), check


def test_a_missing_folder_or_a_folder_for_a_file(tmp_path):
    assert_refused(tmp_path / "no" / "history.db", f"the folder {tmp_path / 'no'} does not exist")
    assert_refused(tmp_path, "is a folder; name a file")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("content", ["text", "another database", "a newer store", "a store cut short"])
def test_a_file_that_cannot_be_used_is_left_untouched(tmp_path, content):
    path, problem = tmp_path / "history.db", "is not a kueue-gc store"
    if content == "text":
        path.write_text("my notes\n" * 100)
    elif content == "another database":
        sql(path, "CREATE TABLE recipes (name)")
    elif content == "a newer store":
        fill(path, [ONE])
        sql(path, "UPDATE kueue_gc_format SET version_num = '99'")
        problem = "has format 99, from a newer release"
    else:
        fill(path, [ONE])
        path.write_bytes(path.read_bytes()[:6000])
        problem = "the file is damaged"
    before = path.read_bytes()
    assert_refused(path, problem)
    assert path.read_bytes() == before


def test_a_writer_stops_once_a_newer_release_has_migrated_its_store(url):
    with ledger(url) as store:
        store.save([ONE])
        sql(url, "UPDATE kueue_gc_format SET version_num = '99'")
        assert "from a newer release" in failure(lambda: store.save([TWO]))
    assert_refused(url, "has format 99, from a newer release")
    assert sql(url, "SELECT count(*), (SELECT * FROM kueue_gc_format) FROM workloads") == [(1, "99")]


def test_a_reader_and_doctor_create_no_store(url):
    assert "nothing has been recorded there" in failure(lambda: read(url))
    assert check_history(settings(url)).detail.count("can be written; `kueue-gc run` will create the store") == 1
    assert "nothing has been recorded there" in failure(lambda: read(url))
    fill(url, [ONE], recorded=[(at(0), at(1))])
    check = check_history(settings(url))
    grade = "warning" if url.startswith("postgresql") else "ok"  # The lab's PostgreSQL runs without fsync.
    assert (check.grade, "this cluster was recorded" in check.detail, PASSWORD in check.detail) == (grade, True, False)


def test_no_reader_migrates_an_older_store_and_only_one_that_can_wait_reads_a_copy_of_a_file(url):
    put_saved_store(url, 1)
    with pytest.raises(OlderFormat, match="upgrade the daemon first"), read_store(lambda: url, at(0), limit=5):
        pass
    if is_postgresql(url):
        assert "upgrade the daemon first" in failure(lambda: read(url))
    else:
        read(url)
    assert "can be written; it has format 1" in check_history(settings(url)).detail
    assert sql(url, "SELECT * FROM kueue_gc_format") == [("1",)]


def test_a_damaged_record(url):
    fill(url, [ONE])
    sql(url, "UPDATE workloads SET labels = '[1]'")
    with ledger(url) as store:
        assert "a record is damaged" in failure(lambda: store.load([ONE.uid]))


def test_a_locked_store_fails_the_write_and_takes_the_next(url, monkeypatch):
    for module in (sqlite, postgresql):
        monkeypatch.setattr(module, "LOCK_WAIT", 0.05)
    with ledger(url) as store:
        store.save([ONE])
        with connect(url) as other:
            other.execute("BEGIN; LOCK workloads" if url.startswith("postgresql") else "BEGIN IMMEDIATE")
            assert "is locked by another" in failure(lambda: store.save([TWO]))
            other.execute("ROLLBACK")
        store.save([TWO])
        assert len(store.load([ONE.uid, TWO.uid])) == 2


def test_a_full_disk_fails_the_write_and_keeps_what_was_there(tmp_path):
    many = [make_record(f"a/n{n}", message="x" * 9000) for n in range(20)]
    with ledger(tmp_path / "history.db") as store:
        store.save([ONE])
        # SQLite's own limit gives the error that a full disk does.
        with store._database.transaction() as connection:
            connection.exec_driver_sql("PRAGMA max_page_count = 1")
        assert "the disk is full" in failure(lambda: store.save(many))
        assert store.load([ONE.uid, many[0].uid]) == {ONE.uid: ONE}
        store.save(many)


def test_a_write_to_a_file_that_was_deleted_does_not_pass_for_done(tmp_path):
    with ledger(tmp_path / "history.db") as store:
        store.save([ONE])
        for each in tmp_path.iterdir():
            each.unlink()
        assert "was removed or replaced" in failure(lambda: store.save([TWO]))
        store.save([TWO])
    assert sql(tmp_path / "history.db", "SELECT uid FROM workloads") == [(TWO.uid,)]


def test_a_wrong_password_database_or_role(postgres):
    assert_refused(postgres.url(password="wrong-s3cr3t"), "password authentication failed")
    assert_refused(postgres.url("nowhere"), 'database "nowhere" does not exist')
    url = postgres.database()
    postgres.sql("CREATE ROLE guest LOGIN PASSWORD 's3cr3t'")
    guest = postgres.url(url.rpartition("/")[2], "s3cr3t", "guest")
    assert "permission denied" in failure(lambda: fill(guest, [ONE]))
    assert "cannot be written" in check_history(settings(guest)).detail
    result = run("usage", env={"KUEUE_GC_HISTORY__URL": postgres.url(password="wrong-s3cr3t")})
    assert (result.status, result.stdout, result.stderr.count("\n"), "s3cr3t" in result.stderr) == (1, "", 1, False)


def test_a_database_is_shared_with_other_tables_unless_their_names_clash(postgres):
    shared, taken = postgres.database(), postgres.database()
    sql(shared, "CREATE TABLE alembic_version (version_num text)")
    fill(shared, [ONE])
    sql(taken, "CREATE TABLE runs (mine text)")
    assert_refused(taken, "is not a kueue-gc store")


def test_a_server_that_goes_silent_or_away_fails_the_write_and_is_found_again():
    with Postgres() as server, ledger(url := server.database()) as store:
        store.save([ONE])
        ((session,),) = server.sql("SELECT pid FROM pg_stat_activity WHERE application_name = 'kueue-gc'")
        os.kill(session, signal.SIGSTOP)
        try:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(store._database, "_limit", 0.2)
                assert "did not answer within 0.2s" in failure(lambda: store.save([TWO]))
        finally:
            os.kill(session, signal.SIGCONT)
        store.load([ONE.uid])
        server.stop()
        failure(lambda: store.save([TWO]))
        assert_refused(url, "cannot connect: Connection refused")
        server.start()
        store.save([TWO])
        assert len(store.load([ONE.uid, TWO.uid])) == 2


def test_a_changed_password_is_read_from_its_file(postgres, tmp_path):
    url, file = postgres.database(), tmp_path / "url"
    file.write_text(url.replace(PASSWORD, "old-s3cr3t") + "\n")
    with pytest.raises(ConfigError, match="needs clusterName"):
        open_store(settings_of({"history": {"urlFile": str(file)}}))
    store = open_store(settings_of({"clusterName": "prod", "history": {"urlFile": str(file)}}))
    assert "password" in failure(lambda: store.save([ONE]))
    file.write_text(url)
    store.save([ONE])
    store.close()


def test_the_urls_file_may_be_in_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "url").write_text("/data/history.db\n")
    assert settings_of({"history": {"urlFile": "~/url"}}).history.read_url() == "/data/history.db"


def test_a_database_that_cannot_hold_every_character_is_refused_before_a_workload_brings_one(postgres):
    postgres.sql("CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    with ledger(postgres.url("latin")) as store:
        assert "UTF8" in failure(lambda: store.save([ONE]))


@pytest.mark.parametrize(("configured", "used"), [("off", "local"), ("remote_apply", "remote_apply")])
def test_a_commit_waits_for_the_disk_even_where_the_server_is_set_not_to(postgres, configured, used):
    url = postgres.database()
    sql(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = {configured}")
    with closing(Database(lambda: url, writer=True)) as database, database.transaction(writing=True) as connection:
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == used


@pytest.mark.parametrize(
    "url",
    [
        "mysql://me:s3cr3t@127.0.0.1/history",
        "first.last:s3cr3t@127.0.0.1/history",
        "first.last:x/s3cr3t@127.0.0.1/history",
        "//me:s3cr3t@127.0.0.1/history",
        "postgresql//me:s3cr3t@127.0.0.1/history",
        "127.0.0.1:5432/history?user=me&password=s3cr3t",
        "postgresql+psycopg://me:s3cr3t@127.0.0.1/history",
        "host=127.0.0.1 password=s3cr3t",
        "postgresql://me:x@s3cr3t@127.0.0.1/history",
        "postgresql://me:s3cr3t/x@127.0.0.1/history",
        "postgresql://me:s3cr3t?x=y@127.0.0.1/history",
        "postgresql://me:s3cr3t%zz@127.0.0.1/history",
        "postgresql://127.0.0.1:s3cr3t/history",
    ],
)
def test_a_malformed_url_is_refused_without_being_quoted(url):
    with pytest.raises((ConfigError, OperationError), match="postgresql://") as caught:
        open_store(settings(url))
    assert "s3cr3t" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "hidden"),
    [
        ("/data/history.db", False),
        ("../backup:1@noon/history.db", False),
        ("postgresql://me@127.0.0.1:5432/history?sslmode=require", False),
        ("postgres://me:s3cr3t@127.0.0.1/history", True),
        ("postgresql://127.0.0.1/history?password=s3cr3t", True),
    ],
)
def test_the_url_is_shown_unless_it_holds_a_password(url, hidden):
    assert settings(url).model_dump(mode="json")["history"]["url"] == ("**********" if hidden else url)


@pytest.mark.parametrize(
    ("history", "message"),
    [
        ({"url": "postgresql://127.0.0.1/history"}, "needs clusterName"),
        ({"url": "a.db", "urlFile": "b"}, "both set"),
        ({"url": ":memory:"}, "nor a file's path"),
        ({"keep": "18m"}, "minutes or months; write days, as in 540d, or 18min"),
        ({"keep": "18M"}, "minutes or months; write days, as in 540d, or 18min"),
        ({"keep": " 1.5 m"}, "minutes or months"),
        ({"labels": ["team=vision"]}, "is not a label's key"),
    ],
)
def test_settings_that_cannot_work_are_refused(history, message):
    with pytest.raises(ConfigError, match=message):
        settings_of({"history": history})


@pytest.mark.parametrize(("keep", "seconds"), [("18min", 1080), ("1h30m", 5400), ("540d", 540 * 86400)])
def test_a_keep_that_cannot_mean_months_is_shown_in_a_form_that_is_accepted(keep, seconds):
    found = settings_of({"history": {"keep": keep}})
    assert (found.history.keep, found.model_dump(mode="json")["history"]["keep"]) == (seconds, keep)


@pytest.mark.parametrize("command", [("run",), ("config", "check"), ("doctor",)], ids=" ".join)
def test_each_command_that_checks_a_config_refuses_a_keep_of_18m(command, tmp_path):
    result = run(*command, config={"history": {"url": str(tmp_path / "history.db"), "keep": "18m"}})
    assert (result.status != 0, "540d" in result.stdout + result.stderr) == (True, True)

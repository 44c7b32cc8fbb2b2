"""How the command behaves in a shell."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from kueue_gc.app.cli import cli
from tests.lab.process import spawn
from tests.lab.product import COMMAND, environment, run
from tests.lab.terminal import Terminal
from tests.lab.tools import tool

STYLE = re.compile(r"\x1b\[[0-9;]*m")
HEAVY = {"kubernetes", "pydantic", "rich", "jinja2", "structlog", "yaml", "msgspec", "urllib3", "apscheduler"}


def shell(tmp_path, *command):
    """With the product first on the PATH, as it is once it is installed."""
    env = environment(tmp_path)
    env["PATH"] = f"{COMMAND.parent}:{env['PATH']}"
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("command", ["", "report", "explain", "run", "store", "completion"])
def test_help_has_examples_and_imports_nothing_heavy(command):
    result = run(*command.split(), "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.status == 0
    assert f"kueue-gc {command}" in result.stdout.partition("Examples:")[2]
    assert "click" in imported
    assert not imported & HEAVY


def test_a_report_from_a_dump_does_not_import_the_kubernetes_package(dump):
    result = run("report", "--from-file", str(dump), env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert (result.status, "msgspec" in imported, "kubernetes" in imported) == (0, True, False)


def test_the_manual_names_every_command_and_flag():
    manual = (Path(__file__).parents[2] / "docs" / "commands.md").read_text()
    flags = {flag for name in ("report", "explain", "run") for each in cli.commands[name].params for flag in each.opts}
    wanted = [f"kueue-gc {name}" for name in cli.commands] + [flag for flag in flags if flag.startswith("-")]
    assert [each for each in wanted if f"`{each}" not in manual] == []


@pytest.mark.parametrize("output", ["table", "json", "csv", "html"])
def test_a_closed_pipe_ends_it_quietly(dump, tmp_path, output):
    command = [COMMAND, "report", "--from-file", "-", "--all", "-o", output]
    with spawn(command, env=environment(tmp_path), **dict.fromkeys(("stdin", "stdout", "stderr"), -1)) as child:
        child.stdout.close()
        child.stdin.write(dump.read_bytes())
        child.stdin.close()
        assert (child.stderr.read(), child.wait()) == (b"", 141)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_gets_one_line(dump, tmp_path):
    result = shell(tmp_path, "sh", "-c", 'kueue-gc report -o json --from-file "$0" > /dev/full', dump)
    assert (result.returncode, result.stderr) == (1, "kueue-gc: cannot write the output: No space left on device\n")


def test_a_terminal_gets_colour_and_progress_and_no_color_takes_only_the_colour(dump):
    for env, coloured in (({}, True), ({"NO_COLOR": "1"}, False)):
        with Terminal(COMMAND, "report", "--from-file", dump, env=env) as terminal:
            assert terminal.wait() == 0
        assert bool(STYLE.search(terminal.raw)) is coloured
        assert re.search(r"Reading .*B of .*B/s,\s+\w+\s+left", terminal.text, re.DOTALL)


def test_progress_stays_out_of_redirected_output_and_of_pipes(dump, tmp_path):
    args = ("report", "--from-file", dump, "-o", "json")
    with (tmp_path / "out").open("w") as out, Terminal(COMMAND, *args, stdout=out) as terminal:
        assert terminal.wait() == 0
    assert "Reading" in terminal.text
    assert json.loads((tmp_path / "out").read_text())["summary"]["examined"] == 126
    assert run(*args, env={"FORCE_COLOR": "1"}).stderr == ""


@pytest.mark.parametrize("columns", [40, 100])
def test_a_narrow_window_gets_whole_names_and_no_overlong_line(dump, columns):
    with Terminal(COMMAND, "report", "--from-file", dump, "--all", columns=columns) as terminal:
        assert terminal.wait() == 0
    assert max(map(len, terminal.text.splitlines())) <= columns
    assert len(re.findall(r"^ci/job-test-\d{3}-\w{5}\b", terminal.text, re.MULTILINE)) == 120


def test_stdin_with_nothing_piped_into_it_is_refused_rather_than_waited_for():
    with Terminal(COMMAND, "report", "--from-file", "-") as terminal:
        assert terminal.wait() == 2
    assert "nothing piped into it" in terminal.text


def test_bash_completes_commands_flags_and_reasons(tmp_path):
    script = """
        eval "$(kueue-gc completion bash)"
        function=$(complete -p kueue-gc | sed 's/.*-F \\([^ ]*\\).*/\\1/')
        tab() { COMP_WORDS=(kueue-gc "$@"); COMP_CWORD=$#; COMPREPLY=(); $function kueue-gc; echo "${COMPREPLY[*]}"; }
        tab rep; tab report --from; tab report --reason owner-; tab report -o h
    """
    assert shell(tmp_path, "bash", "-c", script).stdout.splitlines() == [
        "report",
        "--from-file",
        "owner-unknown owner-terminating owner-running",
        "html",
    ]


def test_kubectl_runs_it_as_a_plugin(dump, tmp_path):
    result = shell(tmp_path, tool("kubectl"), "kueue-gc", "report", "--from-file", dump, "-o", "json")
    assert json.loads(result.stdout)["summary"]["examined"] == 126
    result = shell(tmp_path, tool("kubectl"), "kueue-gc", "report", "--nonsense")
    assert result.returncode == 2
    assert result.stderr.startswith("Usage: kubectl kueue-gc report")

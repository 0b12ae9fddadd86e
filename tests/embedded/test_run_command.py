import contextlib
import fcntl
import json
import os
import pty
import signal
import subprocess
import sys
import termios

import pytest

from tests.support.process import LEVERET

GET_A_JOB = """
import os, pika, warnings
warnings.simplefilter("ignore", DeprecationWarning)
assert os.environ["BROKER_URL"] == os.environ["AMQP_URL"]
assert os.environ["AMQP_URL"].endswith("/shop")
channel = pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])).channel()
channel.basic_publish("", "jobs", input())
print(channel.basic_get("jobs")[2].decode())
"""
# Says which signals it gets, and ends on SIGTERM.
LISTENER = """
import signal, sys
wanted = {signal.SIGINT, signal.SIGHUP, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGTERM:
    print(signal.Signals(number).name, flush=True)
sys.exit(7)
"""


@pytest.fixture(autouse=True)
def it_leaves_no_file(tmp_path_factory, monkeypatch):
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(scratch))
    yield
    assert list(scratch.iterdir()) == []


def run(*arguments, **options):
    return subprocess.run([LEVERET, "run", *arguments], capture_output=True, text=True, **options)


def test_the_command_gets_a_broker_and_the_standard_streams(tmp_path):
    (tmp_path / "topology.json").write_text('{"queues": [{"name": "jobs", "durable": true}]}')
    options = ["--definitions=topology.json", "--env=BROKER_URL", "--set", "default-vhost=shop"]

    done = run(*options, "--", sys.executable, "-c", GET_A_JOB, input="hello", cwd=tmp_path)

    assert (done.returncode, done.stdout, done.stderr) == (0, "hello\n", "")


def test_the_log_takes_its_settings(tmp_path):
    (tmp_path / "topology.json").write_text('{"queues": [{"name": "jobs", "durable": true}]}')
    log = ["--set", "log_level=info", "--set", "log_format=json"]

    done = run(*log, "--definitions=topology.json", "--", "true", cwd=tmp_path)

    assert "info" in [json.loads(line)["level"] for line in done.stderr.splitlines()]


def test_the_leveret_command_manages_the_throw_away_broker(monkeypatch, tmp_path):
    monkeypatch.setenv("LEVERET_DATA_DIR", str(tmp_path))
    login = ["--set", "default_user=tester", "--set", "default_password=p@ss/word"]

    done = run(*login, "--", LEVERET, "user", "list")

    assert (done.returncode, "tester" in done.stdout) == (0, True), done.stderr


def test_options_after_the_commands_name_are_the_commands():
    assert run("printf", "%s,", "--port", "--", "--help").stdout == "--port,--,--help,"


@pytest.mark.parametrize(("script", "status"), [("exit 42", 42), ("kill -KILL $$", 137)])
def test_it_exits_with_the_commands_status(script, status):
    assert run("--", "sh", "-c", script).returncode == status


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["--", "no-such-program"], 127, "cannot run 'no-such-program': No such file"),
        (["--", __file__], 126, "Permission denied"),
        (["--definitions", "lost.json", "--", "true"], 125, "lost.json: cannot read it"),
        (["--set", "hartbeat=5", "--", "true"], 125, "Did you mean heartbeat?"),
        (["--set", "log_level=loud", "--", "true"], 125, "log_level in --set must be"),
        (["--set", "heartbeat", "--", "true"], 2, "NAME=VALUE"),
        ([], 2, "Missing argument"),
    ],
)
def test_what_cannot_be_run_is_explained(arguments, status, complaint):
    done = run(*arguments)

    assert done.returncode == status
    assert complaint in done.stderr
    assert "Traceback" not in done.stderr


def start_listener(**options):
    command = [LEVERET, "run", "--", sys.executable, "-c", LISTENER]
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, start_new_session=True, **options
    )
    assert process.stdout.readline() == "ready\n"
    return process


def with_default_signals():
    """A shell that runs the tests in the background has them ignore these."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def test_signals_are_passed_on_and_the_command_decides_when_to_end():
    with start_listener(preexec_fn=with_default_signals) as process:
        for number in (signal.SIGINT, signal.SIGHUP):
            process.send_signal(number)
            assert process.stdout.readline() == f"{number.name}\n"
        process.terminate()

    assert process.returncode == 7


@pytest.mark.skipif(sys.platform != "linux", reason="finds the threads in /proc")
def test_a_signal_that_lands_on_a_thread_of_the_broker_is_passed_on():
    with start_listener() as process:
        threads = set(map(int, os.listdir(f"/proc/{process.pid}/task"))) - {process.pid}
        os.kill(min(threads), signal.SIGTERM)
        try:
            assert process.wait(30) == 7
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_ctrl_c_reaches_the_command_once():
    keyboard, terminal = pty.openpty()

    def in_the_terminal():
        with_default_signals()
        fcntl.ioctl(0, termios.TIOCSCTTY)

    with start_listener(stdin=terminal, preexec_fn=in_the_terminal) as process:
        os.write(keyboard, b"\x03")
        assert process.stdout.readline() == "SIGINT\n"
        # Two that come together count as one, so see to it that a relayed one would come apart.
        process.send_signal(signal.SIGINT)
        process.terminate()
        assert process.stdout.read() == ""

    assert process.returncode == 7
    os.close(keyboard)
    os.close(terminal)

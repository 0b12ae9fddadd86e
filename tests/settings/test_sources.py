import os
from pathlib import Path

import pytest

from leveret.cli.serve_command import read_settings
from leveret.server.settings import DECLARATIONS, Settings, SettingsError


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Reads flags, then the given variables and, if there is one, the content of a file."""
    for variable in [name for name in os.environ if name.startswith("LEVERET_")]:
        monkeypatch.delenv(variable)

    def read(*flags, file=None, **variables):
        for variable, value in variables.items():
            monkeypatch.setenv(variable, value)
        if file is not None:
            path = tmp_path / "leveret.toml"
            path.write_bytes(file if isinstance(file, bytes) else file.encode())
            flags += ("--config", str(path))
        return read_settings(list(flags))

    return read


def test_flags_win_over_variables_and_those_over_the_file(read):
    file = "port = 1\nhttp_port = 1\nchannel-max = 1"

    settings = read("--port", "3", LEVERET_PORT="2", LEVERET_HTTP_PORT="2", file=file)

    assert (settings.port, settings.http_port, settings.channel_max) == (3, 2, 1)
    assert settings.heartbeat == 60


def test_a_variable_can_name_the_file_and_paths_start_beside_it(read, tmp_path):
    (tmp_path / "other.toml").write_text('data_dir = "data"')

    assert read(LEVERET_CONFIG=str(tmp_path / "other.toml")).data_dir == tmp_path / "data"


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("max_message_size", "16MiB", 16 << 20),
        ("max_message_size", " 1.5 kb ", 1500),
        ("consumer_timeout", "2h", 7200),
        ("consumer_timeout", "1500ms", 1.5),
        ("log_level", "WARNING", "warning"),
        ("tls_only", "no", False),
    ],
)
def test_a_value_reads_the_same_from_every_source(read, name, text, value):
    assert getattr(read(f"--{name.replace('_', '-')}", text), name) == value
    assert getattr(read(file=f'{name} = "{text}"'), name) == value
    assert getattr(read(**{f"LEVERET_{name.upper()}": text}), name) == value


def test_a_file_may_come_from_windows(read):
    assert read(file=b"\xef\xbb\xbfport = 1 \r\n\r\nheartbeat = 5\r\n").heartbeat == 5


@pytest.mark.parametrize(
    ("flags", "rest", "complaint"),
    [
        (["--htp-port=1"], {}, "--htp-port on the command line. Did you mean --http-port?"),
        ([], {"LEVERET_HTP_PORT": "1"}, "in the environment. Did you mean LEVERET_HTTP_PORT?"),
        ([], {"file": "htp_port = 1"}, "leveret.toml. Did you mean http_port?"),
        (["--port", "70000"], {}, "--port on the command line must be a port number"),
        ([], {"LEVERET_HEARTBEAT": "1.5"}, "LEVERET_HEARTBEAT in the environment must be a whole"),
        ([], {"file": "frame_max = 12"}, "from 4KiB to 16MiB; it is 12"),
        ([], {"file": "port = true"}, "must be a port number"),
        (["--memory-limit", "0.6"], {}, "must be a percentage"),
        (["--guest-networks", "office"], {}, "must list addresses or networks"),
        (["--default-user", "boss"], {}, "default_user needs default_password"),
        (["--tls-only"], {}, "tls_only needs tls_certificate"),
        ([], {"file": "[server]\nport = 1"}, "has a section [server]"),
        ([], {"file": "http_port = 1\nhttp-port = 2"}, "http_port is set twice"),
        ([], {"file": "log_level = debug"}, 'go in "quotes"'),
        ([], {"file": r'data_dir = "C:\Users"'}, "'single quotes'"),
        ([], {"file": "port = 1".encode("utf-16")}, "Save it as UTF-8"),
        (["--config", "missing.toml"], {}, "cannot read missing.toml"),
    ],
)
def test_an_unknown_or_bad_setting_is_named(read, flags, rest, complaint):
    with pytest.raises(SettingsError) as error:
        read(*flags, **rest)

    assert complaint in str(error.value)


@pytest.mark.parametrize(
    "flags",
    [["--default-password", "hush\n"], ["--default-password", "a", "hush"], ["--pasword=hush"]],
)
def test_a_complaint_does_not_repeat_a_password(read, flags):
    with pytest.raises(SettingsError) as error:
        read("--default-user", "boss", *flags)

    assert "hush" not in str(error.value)


def test_what_kubernetes_injects_for_a_service_named_leveret_is_ignored(read):
    injected = {"LEVERET_PORT": "tcp://192.0.2.1:5672", "LEVERET_SERVICE_HOST": "192.0.2.1"}

    assert read(**injected, LEVERET_PORT_5672_TCP_ADDR="192.0.2.1", LEVERET_HOST="") == Settings()


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text()

    assert [name for name in DECLARATIONS if f"`{name}`" not in manual] == []

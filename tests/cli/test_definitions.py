import json

import pytest

from tests.cli.terminal import Cli


def test_an_export_fills_another_broker(either, broker, tmp_path, vhost):
    either("declare", "queue", "q", "-a", "x-max-length=5")
    either("bind", "amq.topic", "q", "-k", "#")
    file = tmp_path / "definitions.json"
    either("export", file, LEVERET_VHOST=None)
    assert file.stat().st_mode & 0o777 == 0o600

    other = Cli(LEVERET_DATA_DIR=broker.data_dir)
    assert "replace user 'guest'" in other("import", file, status=1).stderr
    other("import", file, "--yes")
    assert other("export", "--vhost", vhost).stdout == either("export").stdout
    other("import", file)  # it would replace nothing now


def test_an_export_does_not_overwrite_unasked(leveret, tmp_path):
    (file := tmp_path / "notes").write_text("mine")
    leveret("export", file, status=1)
    assert file.read_text() == "mine"
    leveret("export", file, "-y")
    assert json.loads(file.read_text())["queues"] == []
    assert "cannot write" in leveret("export", tmp_path / "absent" / "x", status=1).stderr
    assert list(tmp_path.iterdir()) == [file]


def test_an_import_shows_what_was_not_taken_as_it_is(leveret):
    shovel = {"component": "shovel", "name": "to-paris", "value": {}}
    text = "\ufeff" + json.dumps({"parameters": [shovel]}, indent=1).replace("\n", "\r\n")
    assert "to-paris" in leveret("import", "-", input=text.encode()).stderr
    assert "to-paris" in leveret.json("import", "-", input=text.encode())["warnings"][0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not JSON"),
        (b"{\n,", "line 2"),
        (b"[]", "JSON object"),
        ("{}".encode("utf-16"), "UTF-8"),
        (b'{"policies": [5]}', "policies"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(leveret, content, cause):
    assert cause in leveret("import", "-", input=content, status=1).stderr

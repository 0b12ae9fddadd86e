import shutil

import pytest

PUBLISH = """
import pika

def publish(url):
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.queue_declare("jobs", durable=True)
        channel.basic_publish("", "jobs", b"job")
"""


@pytest.fixture
def project(pytester):
    pytester.makepyfile(publishing=PUBLISH)
    return pytester


def test_it_is_found_but_imports_no_server_until_used(project):
    project.makepyfile("""
        import sys

        def test_unrelated():
            ours = [name for name in sys.modules if name.startswith("leveret")]
            assert sorted(ours) == ["leveret", "leveret.pytest_plugin"]
    """)

    project.runpytest_subprocess().assert_outcomes(passed=1)


def test_each_test_gets_a_fresh_broker_also_with_asyncio_and_xdist(project):
    project.makepyfile("""
        import aio_pika, pytest
        from publishing import publish

        @pytest.mark.parametrize("round", range(4))
        def test_blocking(amqp_broker, round):
            publish(amqp_broker.url)
            assert len(amqp_broker.messages("jobs")) == 1

        @pytest.mark.asyncio
        async def test_asyncio(amqp_broker):
            async with await aio_pika.connect(amqp_broker.url) as connection:
                await (await connection.channel()).declare_queue("jobs")
            assert amqp_broker.messages("jobs") == []
    """)

    project.runpytest_subprocess("-n", "2").assert_outcomes(passed=5)


def test_the_session_broker_lasts_until_it_is_reset(project):
    project.makepyfile("""
        from publishing import publish

        def test_first(amqp_session_broker):
            publish(amqp_session_broker.url)

        def test_second(amqp_session_broker):
            assert len(amqp_session_broker.messages("jobs")) == 1
            amqp_session_broker.reset()
            publish(amqp_session_broker.url)
            assert len(amqp_session_broker.messages("jobs")) == 1
    """)

    project.runpytest_subprocess().assert_outcomes(passed=2)


@pytest.mark.parametrize("options", [(), ("-n", "2")])
def test_an_application_that_reads_its_url_at_import_gets_the_session_broker(
    project, options, monkeypatch, tmp_path
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("BROKER_URL", "the developer's own")
    project.makepyprojecttoml('[tool.pytest.ini_options]\namqp_url_variables = ["BROKER_URL"]')
    project.makepyfile(app="import os; URL = os.environ['BROKER_URL']", conftest="import app")
    project.makepyfile("""
        import app, pytest
        from publishing import publish

        @pytest.mark.parametrize("round", range(4))
        def test_app(amqp_session_broker, round):
            assert app.URL == amqp_session_broker.url
            amqp_session_broker.reset()
            publish(app.URL)
            assert len(amqp_session_broker.messages("jobs")) == 1
    """)

    project.runpytest_subprocess(*options).assert_outcomes(passed=4)
    assert list(tmp_path.glob("leveret-*")) == []


def test_the_nearest_marker_wins_and_the_configuration_gives_definitions(project, monkeypatch):
    project.makeini("[pytest]\namqp_definitions = topology.json")
    project.makefile(".json", topology='{"queues": [{"name": "given", "durable": true}]}')
    test_file = project.makepyfile("""
        import pytest

        pytestmark = pytest.mark.amqp_broker(default_vhost="module")

        def test_module(amqp_broker, amqp_session_broker):
            assert amqp_broker.messages("given", "module") == []
            assert amqp_session_broker.messages("given", "/") == []

        @pytest.mark.amqp_broker(default_vhost="own")
        def test_own(amqp_broker):
            assert amqp_broker.messages("given", "own") == []
    """)
    monkeypatch.chdir(project.mkdir("elsewhere"))

    project.runpytest_subprocess("--strict-markers", test_file).assert_outcomes(passed=2)


def test_missing_definitions_are_named_without_a_traceback(project):
    project.makeini("[pytest]\namqp_definitions = lost.json\namqp_url_variables = AMQP_URL")

    result = project.runpytest_subprocess()

    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["ERROR: cannot import *lost.json: cannot read it*"])


def test_the_example_passes(pytester, pytestconfig):
    shutil.copytree(pytestconfig.rootpath / "examples/testing", pytester.path / "example")

    pytester.runpytest_subprocess().assert_outcomes(passed=2)

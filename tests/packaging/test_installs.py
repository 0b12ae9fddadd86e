"""Installs Leveret outside the checkout, in each way that a user might, and sees it serve."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(600)]

ROOT = Path(__file__).resolve().parents[2]


def run(*command, cwd=None, **variables):
    # The optimiser would take most of the time, and `make test-compiled` covers what it produces.
    environment = os.environ | {"MYPYC_OPT_LEVEL": "0"} | variables
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit of it would be: no ignored file can stand in for a lost one."""
    copy = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run("git", *author, "commit", "--no-gpg-sign", "--message", "Snapshot", cwd=copy)
    return copy


@pytest.fixture(scope="module")
def sdist(repository):
    build = "from setuptools.build_meta import build_sdist; build_sdist('dist')"
    run(sys.executable, "-c", build, cwd=repository)
    (archive,) = (repository / "dist").glob("*.tar.gz")
    return archive


class Installation:
    def __init__(self, folder):
        self._folder = folder
        self._python = folder / "venv/bin/python"
        run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")

    def pip(self, *arguments, **variables):
        pip = (sys.executable, "-m", "pip", "--quiet", "--python", self._python)
        run(*pip, *arguments, cwd=self._folder, **variables)

    def install(self, source, **variables):
        """With the newest dependencies that the metadata allows, and none for development."""
        self.pip("install", "--no-compile", source, "pika<2", **variables)

    def check(self, mode, repository):
        run(self._python, "-I", ROOT / "tests/packaging/smoke.py", mode, cwd=self._folder)
        (package,) = self._folder.glob("venv/lib/python*/site-packages/leveret")
        shipped = run("git", "ls-files", cwd=repository / "broker/leveret").splitlines()
        assert "py.typed" in shipped
        assert [name for name in shipped if not (package / name).exists()] == []


def test_it_compiles_from_a_git_url(repository, tmp_path):
    installation = Installation(tmp_path)

    installation.install(f"git+{repository.as_uri()}")

    installation.check("compiled", repository)


def test_the_sdist_compiles_to_a_wheel_that_installs_without_a_compiler(
    repository, sdist, tmp_path
):
    # `pip install SDIST` takes the same two steps, so one compilation serves for both.
    installation = Installation(tmp_path)
    installation.pip("wheel", "--no-deps", sdist)
    (wheel,) = tmp_path.glob("leveret-*-cp3*.whl")

    installation.install(wheel, CC=str(tmp_path / "no-compiler"))

    installation.check("compiled", repository)


def test_without_a_compiler_the_sdist_installs_interpreted(repository, sdist, tmp_path):
    installation = Installation(tmp_path)

    installation.install(sdist, CC=str(tmp_path / "no-compiler"))

    installation.check("interpreted", repository)

"""Compiles the message path with mypyc. Without a C compiler, the same source runs interpreted."""

import os
import sys
import tempfile
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.errors import CCompilerError, ExecError, PlatformError

SOURCE = Path("broker/leveret")
COMPILED_PACKAGES = ("wire", "storage", "routing", "queues", "vhost", "connections")
COMPILED_PACKAGES += ("client", "bench")  # the load generator has to keep up with the broker
COMPILED_MODULES = (
    "scheduling",
    "body",
    "buckets",
    "server/bystanders",
    "server/protocol",
    "server/threads",
    "server/vigil",
    "server/workers",
)
# No message passes through these, and compiling takes time.
INTERPRETED = {
    "wire": {"errors", "special_methods"},
    "storage": {"catalog", "data_folder", "errors", "long_reads", "page_cache", "ports"}
    | {"backup", "checking", "repair", "salvage", "scan", "stopped_folder", "witness"},
    "queues": {"stream_offset"},
    "vhost": {"explaining", "lifecycle", "moving", "restore"},
    "connections": {"endpoints", "handshake", "shedding"},
    "client": {"api", "connection", "endpoints", "errors", "mailbox", "requests", "url"},
    "bench": {"launch", "run", "templates", "topology", "workload"},
}


def can_compile() -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        from setuptools import Extension

        source = Path(scratch, "probe.c")
        source.write_text("#include <Python.h>\nPyObject *PyInit_probe(void) { return NULL; }\n")
        probe = Distribution({"ext_modules": [Extension("probe", [str(source)])]})
        build = probe.get_command_obj("build_ext")
        build.build_lib = build.build_temp = scratch
        try:
            probe.run_command("build_ext")
        except (CCompilerError, ExecError, PlatformError, OSError) as error:
            print(f"Installing Leveret interpreted, which is slower: {error}", file=sys.stderr)
            return False
    return True


def extensions() -> list:
    # An editable install would leave modules in the source tree, to shadow later edits.
    wanted = {"bdist_wheel", "build", "build_ext"} & set(sys.argv)
    if not wanted or os.environ.get("LEVERET_COMPILE") == "0" or not can_compile():
        return []
    from mypyc.build import mypycify

    modules = [SOURCE / f"{name}.py" for name in COMPILED_MODULES] + [
        path
        for package in COMPILED_PACKAGES
        for path in sorted((SOURCE / package).glob("*.py"))
        if path.stem not in {"__init__", *INTERPRETED.get(package, ())}
    ]
    compiled = mypycify(
        ["--config-file=", "--follow-imports=silent", *map(str, modules)],
        group_name="leveret.core",
        opt_level=os.environ.get("MYPYC_OPT_LEVEL", "2"),
        debug_level="0",
    )
    if sys.platform == "linux":
        for extension in compiled:
            # Lets calls between compiled functions be direct, and inlined.
            extension.extra_compile_args += ["-fno-semantic-interposition", "-fvisibility=hidden"]
    return compiled


setup(ext_modules=extensions())

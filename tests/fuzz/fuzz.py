"""Fuzzes parsers with atheris: python -m tests.fuzz.fuzz SECONDS [PARSER ...]

It follows the coverage of Python code, so it wants Leveret interpreted.
"""

import logging
import subprocess
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["leveret.wire", "leveret.storage", "leveret.vhost"]):
    from tests.fuzz.parsers import PARSERS

OUTPUT = Path("build/fuzz")


def fuzz(name, seconds):
    """Ends the process."""
    corpus = OUTPUT / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, sample in enumerate(PARSERS[name].samples()):
        (corpus / f"sample-{number}").write_bytes(sample)
    logging.disable()
    limits = [f"-max_total_time={seconds}", "-timeout=20", "-rss_limit_mb=1024", "-max_len=8192"]
    output = [f"-artifact_prefix={corpus}-", "-verbosity=0", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], str(corpus), *limits, *output], PARSERS[name].check)
    atheris.Fuzz()


def main(seconds, *names):
    if unknown := set(names) - set(PARSERS):
        sys.exit(f"There is no parser {unknown.pop()!r}. Choose from: {' '.join(PARSERS)}")
    if len(names) == 1:
        fuzz(names[0], seconds)
    broken = []
    for name in names or PARSERS:
        print(f"Fuzzing {name}", flush=True)
        if subprocess.call([sys.executable, "-m", __spec__.name, seconds, name]):
            broken.append(name)
    sys.exit(f"Broken: {' '.join(broken)}. The inputs are in {OUTPUT}" if broken else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])

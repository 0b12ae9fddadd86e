PYTHON ?= python3
# More workers than cores, since most tests wait for a broker.
PYTEST_OPTIONS ?= -n 3
MINUTES ?= 20
FUZZ_SECONDS ?= 60

# The development environment runs the source interpreted, so edits take effect at once.
DEV := .venv/bin
RUN := build/run/bin
SOURCE := $(shell find broker/leveret -type f -not -path '*/__pycache__/*') pyproject.toml setup.py
NEEDS_MORE := node or system or rabbitmq or browser or container or packaging or postgres

# A new environment with the compiled wheel and what the tests need.
install_compiled = $(PYTHON) -m venv --clear --without-pip $(1) && $(DEV)/uv pip install -q \
	--compile-bytecode --python $(1)/bin/python -r requirements-dev.txt build/wheel/*.whl

export PIP_DISABLE_PIP_VERSION_CHECK := 1
export OLD_PIKA_PATH := $(CURDIR)/build/old-pika

.PHONY: run test lint lock clean test-compiled test-packaging test-node test-system
.PHONY: test-browser test-rabbitmq test-cluster docker test-docker
.PHONY: conformance conformance-rabbitmq clients soak fuzz

run: build/run/installed
	@exec $(RUN)/leveret serve $(OPTIONS)

test: .venv/installed
	$(DEV)/pytest $(PYTEST_OPTIONS) -m "not ($(NEEDS_MORE))"
	$(DEV)/pytest conformance $(PYTEST_OPTIONS) -m "not (node or old_pika)"

lint: .venv/installed
	$(DEV)/ruff check
	$(DEV)/ruff format --check
	$(DEV)/mypy
	$(DEV)/lint-imports

# The same tests, against the compiled wheel installed outside the checkout.
test-compiled: build/wheel/built .venv/installed clients
	set -e; outside=$$(mktemp -d); trap 'rm -rf "$$outside"' EXIT; \
	$(call install_compiled,$$outside); \
	$$outside/bin/python -c "from leveret.server.process import is_compiled; assert is_compiled()"; \
	$$outside/bin/pytest $(PYTEST_OPTIONS) -m "not (rabbitmq or browser or container or packaging or postgres)"; \
	$$outside/bin/pytest conformance $(PYTEST_OPTIONS)

# Installs from the sdist, the wheel and git. Needs git.
test-packaging: .venv/installed
	$(DEV)/pytest $(PYTEST_OPTIONS) -m packaging tests/packaging

# Needs root, micromamba to install PostgreSQL, iproute2 and nftables. FAULTS=100 is the long run.
test-cluster: build/wheel/built .venv/installed clients
	$(call install_compiled,build/cluster)
	CLUSTER_FAULTS=$(FAULTS) build/cluster/bin/pytest -n 2 -m postgres tests/cluster

# Needs micromamba to install RabbitMQ, and apt to fetch rabbitmqadmin.
test-rabbitmq: .venv/installed
	$(DEV)/pytest -m rabbitmq

# Needs chromium on the PATH.
test-browser: .venv/installed
	$(DEV)/pytest $(PYTEST_OPTIONS) -m browser

# Mixed load on the compiled broker, amid kills of clients and of the broker.
soak: build/run/installed
	$(RUN)/pip install -q -c requirements-dev.txt pika aio-pika
	$(RUN)/python -m tests.soak.soak $(MINUTES)

# Each parser gets FUZZ_SECONDS. An input that breaks one is left in build/fuzz.
# atheris has no build for Python 3.15, so it gets Python 3.14 and a copy without lazy imports.
fuzz: .venv/installed
	$(DEV)/uv venv -q --allow-existing --no-project --python 3.14 build/fuzzer
	$(DEV)/uv pip install -q --python build/fuzzer -r requirements-dev.txt atheris
	rm -rf build/fuzzer/source && cp -R broker build/fuzzer/source
	find build/fuzzer/source -name '*.py' -exec sed -i.lazy 's/^lazy //' {} +
	PYTHONPATH=build/fuzzer/source build/fuzzer/bin/python -m tests.fuzz.fuzz $(FUZZ_SECONDS) $(PARSERS)

# Needs Node.
test-node: .venv/installed clients
	$(DEV)/pytest -m node

# Needs root, to mount a small disk.
test-system: .venv/installed
	$(DEV)/pytest -m system

# Needs Docker or Podman. BASE=IMAGE chooses another base, and BASE=debootstrap makes one.
docker:
	BASE=$(BASE) docker/build.sh docker/Dockerfile leveret

# Needs root, iproute2, and Docker or else Podman with runc and docker-compose.
test-docker: .venv/installed
	BASE=$(BASE) tests/container/run.sh $(DEV)/pytest -m container tests/container

# Needs Node. Starts Leveret, or tests the broker at URL=amqp://...
conformance: .venv/installed clients
	$(DEV)/pytest conformance $(if $(URL),--url '$(URL)') $(if $(HTTP_URL),--http-url '$(HTTP_URL)')

# Needs Node, and micromamba to install RabbitMQ.
conformance-rabbitmq: .venv/installed clients
	$(DEV)/python -m conformance.reference $(PYTEST_OPTIONS)

lock: .venv/installed
	$(DEV)/uv pip compile -q --upgrade --universal --no-header --no-annotate \
		pyproject.toml --group dev -o requirements-dev.txt

clean:
	rm -rf .venv build broker/*.egg-info examples/node_modules conformance/node/node_modules

.venv/installed: requirements-dev.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(DEV)/pip install -q -r requirements-dev.txt
	$(DEV)/pip install -q --no-deps --no-build-isolation -e .
	@touch $@

build/wheel/built: $(SOURCE)
	@echo "Compiling Leveret, which takes a minute or so"
	@rm -rf build/wheel build/lib* build/bdist*
	$(PYTHON) -m venv build/run
	$(RUN)/pip wheel -q --no-deps -w build/wheel .
	@touch $@

build/run/installed: build/wheel/built
	$(RUN)/pip install -q -c requirements-dev.txt build/wheel/*.whl
	$(RUN)/pip install -q --no-deps --force-reinstall build/wheel/*.whl
	@touch $@

clients: examples/node_modules conformance/node/node_modules build/old-pika

%/node_modules: %/package-lock.json
	npm ci --silent --prefix $*
	@touch $@

build/old-pika: conformance/old-clients.txt | .venv/installed
	$(DEV)/pip install -q --upgrade --target $@ -r $<
	@touch $@

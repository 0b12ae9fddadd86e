# Any Debian-based image that has bash and Python 3.15, with its headers and venv.
ARG BASE=python:3.15-slim

FROM ${BASE} AS build
RUN apt-get update -qq && apt-get install -qq --no-install-recommends gcc libc6-dev >/dev/null
RUN python3 -m venv /tmp/tools && python3 -m venv --without-pip /opt/leveret
WORKDIR /source
COPY MANIFEST.in README.md pyproject.toml requirements-dev.txt setup.py ./
COPY broker broker
# The secret is optional: the certificates of a proxy that stands between pip and its index.
RUN --mount=type=secret,id=certificates \
    if [ -s /run/secrets/certificates ]; then export PIP_CERT=/run/secrets/certificates; fi; \
    /tmp/tools/bin/pip wheel -q --no-deps --wheel-dir /tmp/wheel . && \
    /tmp/tools/bin/pip --python /opt/leveret/bin/python install -q -c requirements-dev.txt \
        "$(echo /tmp/wheel/*.whl)[cluster]"

FROM ${BASE}
LABEL org.opencontainers.image.title="Leveret" \
      org.opencontainers.image.description="An AMQP 0-9-1 broker that RabbitMQ's clients use unchanged"
COPY --from=build /opt/leveret /opt/leveret
COPY docker/docker-entrypoint.sh docker/rabbitmq-server /usr/local/bin/
# The account has RabbitMQ's number and, as a second name, its name. Anyone may write to the
# volume, so that any --user works. The imports leave bytecode, of which a slim base has none.
RUN set -e; \
    for name in leveret rabbitmq; do \
        groupadd --system --non-unique --gid 999 $name; \
        useradd --system --non-unique --uid 999 --gid 999 --home-dir /var/lib/rabbitmq $name; \
    done; \
    install -d -o 999 -g 999 -m 1777 /var/lib/rabbitmq /var/lib/rabbitmq/mnesia; \
    install -d -o 999 -g 999 /etc/rabbitmq /etc/rabbitmq/conf.d; \
    cd /usr/local/bin; \
    chmod 755 docker-entrypoint.sh rabbitmq-server; \
    ln -s /opt/leveret/bin/leveret leveret; \
    for name in rabbitmqctl rabbitmq-diagnostics rabbitmqadmin rabbitmq-plugins; do \
        ln -s rabbitmq-server $name; \
    done; \
    /opt/leveret/bin/python -c "import leveret.management.http.site, leveret.rabbitmq.ctl; \
from leveret.rabbitmq.server import process; assert process.is_compiled()"

# Data goes to mnesia/leveret, so it persists whichever of the two folders is mounted.
ENV XDG_DATA_HOME=/var/lib/rabbitmq/mnesia LANG=C.UTF-8
VOLUME /var/lib/rabbitmq
EXPOSE 5671 5672 15671 15672 15692
HEALTHCHECK --interval=10s --timeout=10s --start-period=5m \
    CMD ["rabbitmq-diagnostics", "-q", "check_running"]
ENTRYPOINT ["docker-entrypoint.sh"]
CMD ["rabbitmq-server"]

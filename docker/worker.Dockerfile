# The Celery example, for compose.yaml.
ARG BASE=python:3.15-slim

FROM ${BASE}
COPY requirements-dev.txt /tmp/
RUN --mount=type=secret,id=certificates \
    if [ -s /run/secrets/certificates ]; then export PIP_CERT=/run/secrets/certificates; fi; \
    python3 -m venv /opt/shop && \
    /opt/shop/bin/pip install -q --no-cache-dir -c /tmp/requirements-dev.txt celery
COPY examples/celery_shop /shop
WORKDIR /shop
ENV PATH=/opt/shop/bin:$PATH
USER nobody
CMD ["celery", "--app", "shop", "worker", "--concurrency", "2", "--loglevel", "info"]

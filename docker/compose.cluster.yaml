# Two Leveret nodes on one PostgreSQL:
#   docker compose -f docker/compose.cluster.yaml up --detach --wait
#   docker compose -f docker/compose.cluster.yaml exec first leveret cluster status
# This PostgreSQL has no standby, so it is the one part whose loss would cost data.
name: leveret-cluster

x-node: &node
  image: leveret
  build:
    context: ..
    dockerfile: docker/Dockerfile
  pull_policy: never
  restart: unless-stopped
  healthcheck:
    test: rabbitmq-diagnostics -q check_running
    interval: 2s
    start_period: 5m
  depends_on:
    database:
      condition: service_healthy

x-cluster: &cluster
  LEVERET_CLUSTER: postgresql://leveret:${POSTGRES_PASSWORD:-leveret}@database/leveret

services:
  database:
    image: ${POSTGRES_IMAGE:-postgres:18}
    environment:
      POSTGRES_USER: leveret
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-leveret}
    volumes:
      - database:/var/lib/postgresql
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username leveret
      interval: 2s
      start_period: 1m

  # On loopback, because some port forwarders would make any visitor look like this host.
  first:
    <<: *node
    environment:
      <<: *cluster
      LEVERET_ADVERTISE: first
    ports:
      - 127.0.0.1:5672:5672
      - 127.0.0.1:15672:15672

  second:
    <<: *node
    environment:
      <<: *cluster
      LEVERET_ADVERTISE: second
    ports:
      - 127.0.0.1:5673:5672
      - 127.0.0.1:15673:15672

volumes:
  database:

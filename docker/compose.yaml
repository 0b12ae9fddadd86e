# Leveret with a Celery worker:
#   docker compose -f docker/compose.yaml up --detach --wait
#   docker compose -f docker/compose.yaml exec worker python client.py
name: leveret

services:
  broker:
    image: leveret
    build:
      context: ..
      dockerfile: docker/Dockerfile
    pull_policy: never
    # On loopback, because some port forwarders would make any visitor look like this host.
    ports:
      - 127.0.0.1:${AMQP_PORT:-5672}:5672
      - 127.0.0.1:${HTTP_PORT:-15672}:15672
    volumes:
      - data:/var/lib/rabbitmq
    healthcheck:
      test: rabbitmq-diagnostics -q check_running
      interval: 2s
      start_period: 5m

  worker:
    image: leveret-worker
    build:
      context: ..
      dockerfile: docker/worker.Dockerfile
    pull_policy: never
    environment:
      AMQP_URL: amqp://guest:guest@broker:5672/
    healthcheck:
      test: celery --app shop inspect ping
      interval: 5s
      start_period: 1m
    depends_on:
      broker:
        condition: service_healthy

volumes:
  data:

"""`rabbitmq-server`: `leveret serve`, with RabbitMQ's settings beneath Leveret's own."""

import logging

from leveret.access.access import GUEST
from leveret.cli.serve_command import read_settings, reporting_errors
from leveret.rabbitmq.errors import BAD_SETTINGS, CommandError
from leveret.rabbitmq.installation import Installation
from leveret.rabbitmq.neighbours import neighbourhood
from leveret.rabbitmq.options import gather
from leveret.rabbitmq.plugins import missing_plugins
from leveret.rabbitmq.translation import Translation
from leveret.rabbitmq.volume import check_volume, give_up_root
from leveret.server import process
from leveret.server.broker import Broker
from leveret.server.logs import start_logging
from leveret.server.setting_sources import Given

logger = logging.getLogger(__name__)


def run(_: str, arguments: list[str], installation: Installation) -> None:
    if "-detached" in arguments:
        raise CommandError("there is no -detached. Run `rabbitmq-server &`", BAD_SETTINGS)
    translation = Translation(gather(installation) | missing_plugins(installation))
    with reporting_errors():
        settings = read_settings(arguments, [*_defaults(), *translation.settings])
        check_volume(installation, settings.data_path())
        give_up_root(installation, settings.data_path())
        start_logging(settings.log_level, settings.log_format)
        logger.setLevel(logging.INFO)  # at any level, since scripts wait for these lines
        for note in translation.notes:
            logger.warning("%s", note)
        process.serve(settings, _announce)


def _defaults() -> list[Given]:
    values = {"host": "*", "metrics_port": 15692, "guest_networks": neighbourhood()}
    return [Given(name, value, name, "in the image") for name, value in values.items()]


def _announce(broker: Broker) -> None:
    networks = broker.settings.guest_networks
    if GUEST in broker.node.access.users:
        if any(not network.prefixlen for network in networks):
            logger.warning("The user guest may log in from anywhere")
        else:
            places = ", ".join(["loopback", *map(str, networks)])
            logger.info("The user guest may log in only from: %s", places)
    # Testcontainers waits for these words.
    for protocol, address, port in broker.node.listeners:
        if protocol == "amqp/ssl":
            host = f"[{address}]" if ":" in address else address
            logger.info("started TLS (SSL) listener on %s:%d", host, port)
    logger.info("Server startup complete")

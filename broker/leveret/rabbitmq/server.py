"""`rabbitmq-server`: `leveret serve`, with RabbitMQ's settings beneath Leveret's own."""

import logging
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from leveret.access.access import GUEST, Access
from leveret.addresses import authority
from leveret.cli.serve_command import read_settings, reporting_errors
from leveret.rabbitmq.errors import BAD_SETTINGS, CommandError
from leveret.rabbitmq.installation import Installation
from leveret.rabbitmq.neighbours import neighbourhood
from leveret.rabbitmq.options import gather
from leveret.rabbitmq.plugins import enabled_plugins
from leveret.rabbitmq.translation import Translation
from leveret.rabbitmq.volume import check_volume, give_up_root
from leveret.server import process
from leveret.server.broker import Broker
from leveret.server.logs import start_logging
from leveret.server.setting_sources import Given
from leveret.server.setting_types import Network

logger = logging.getLogger(__name__)


def run(_: str, arguments: list[str], installation: Installation) -> None:
    if "-detached" in arguments:
        raise CommandError("there is no -detached. Run `rabbitmq-server &`", BAD_SETTINGS)
    translation = Translation(gather(installation) | enabled_plugins(installation))
    with reporting_errors():
        settings = read_settings(arguments, [*_defaults(translation), *translation.settings])
        check_volume(installation, settings.data_path())
        give_up_root(installation, settings.data_path())
        start_logging(settings.log_level, settings.log_format)
        logger.setLevel(logging.INFO)  # at any level, since scripts wait for these lines
        for note in translation.notes:
            logger.warning("%s", note)
        # Its password can become the public one again, so each login has to be judged.
        roams = translation.guest_needs_password and _is_open(settings.guest_networks)
        if roams:
            settings = replace(settings, guest_networks=tuple(neighbourhood()))
        process.serve(settings, partial(_on_started, roams))


def _defaults(translation: Translation) -> list[Given]:
    values: dict[str, object] = {"host": "*", "guest_networks": neighbourhood()}
    if translation.serves_metrics:
        values["metrics_port"] = 15692
    return [Given(name, value, name, "in the image") for name, value in values.items()]


def _on_started(guest_may_roam: bool, broker: Broker) -> None:
    access = broker.node.access
    access.guest_may_roam = guest_may_roam
    if GUEST in access.users:
        if _is_open(access.guest_networks) or (guest_may_roam and _has_own_password(access)):
            logger.warning("The user guest may log in from anywhere")
        else:
            places = ", ".join(["loopback", *map(str, access.guest_networks)])
            logger.info("The user guest may log in only from: %s", places)
    # Testcontainers waits for these words.
    for protocol, address, port in broker.node.listeners:
        if protocol == "amqp/ssl":
            logger.info("started TLS (SSL) listener on %s", authority(address, port))
    logger.info("Server startup complete")


def _is_open(networks: Iterable[Network]) -> bool:
    return any(not network.prefixlen for network in networks)


def _has_own_password(access: Access) -> bool:
    """A data folder that already had its guest keeps the password that everybody knows."""
    if (stored := access.password_of(GUEST)) and stored.matches(GUEST.encode()):
        logger.warning(
            "The default password applies only to a new data folder, so guest's is still guest. "
            "Change it with: rabbitmqctl change_password guest"
        )
        return False
    return True

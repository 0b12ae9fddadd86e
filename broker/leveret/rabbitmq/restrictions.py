"""The options that keep someone out of RabbitMQ, and that Leveret has no setting for."""

import re

from leveret.rabbitmq.errors import BAD_SETTINGS, CommandError
from leveret.rabbitmq.options import STRUCTURE, Option

_ANY = ".*"
_INTERNAL = "(rabbit_auth_backend_)?internal"
_IN_CONF = "Write it in rabbitmq.conf's format, where Leveret can read it"
_NO_SUCH_CHECK = "Leveret has no such check. Remove it to start without"

# A key, the values with which it restricts access, and advice.
_RESTRICTIONS = (
    (
        r"(management\.|prometheus\.)?(listener|(tcp|ssl)_(listeners|config|options))"
        r"|auth_(backends|mechanisms)|default_(permissions|user_tags)|definitions"
        r"|credential_validator|management\.restrictions|prometheus\.authentication",
        re.escape(STRUCTURE),
        _IN_CONF,
    ),
    (r"RABBITMQ_(MANAGEMENT_)?SSL_\w+", _ANY, _IN_CONF),
    (
        r"RABBITMQ_DEFAULT_(USER|PASS)_FILE",
        _ANY,
        "Put default_user and default_pass in a file in conf.d",
    ),
    (r"loopback_users\..+", "true", "Only guest can be kept to loopback. Remove it to start"),
    (r"auth_backends\..+", f"(?!{_INTERNAL}$).*", "Leveret has only its own users"),
    (r"default_permissions\..+", r"(?!\^?\.\*\$?$).*", "Give the user in definitions instead"),
    (r"definitions\.import_backend", "(?!.*local_filesystem$).*", "Mount the file instead"),
    (r"ssl_cert_login_from", "subject_alt.*", "Use common_name or distinguished_name"),
    (r"ssl_options\.(crl_check|verify_fun)", "(?!false$).*", _NO_SUCH_CHECK),
    (r"ssl_options\.depth", "0", _NO_SUCH_CHECK),
    (r"credential_validator\..+|trust_store\..+", _ANY, _NO_SUCH_CHECK),
    (
        r"(management|prometheus)\.(ssl|listener\.ssl_opts)\.fail_if_no_peer_cert",
        "true",
        _NO_SUCH_CHECK,
    ),
    (r"management\.(listener\.ssl|disable_basic_auth|restrictions\..+)", "true", _NO_SUCH_CHECK),
    (r"prometheus\.authentication\.enabled|proxy_protocol", "true", _NO_SUCH_CHECK),
    (r"prometheus\.tcp\.listener", "none", _NO_SUCH_CHECK),
    (r"plugin\.rabbitmq_trust_store", _ANY, _NO_SUCH_CHECK),
)


def check_unused(option: Option) -> None:
    for key, value, advice in _RESTRICTIONS:
        if re.fullmatch(key, option.key) and re.fullmatch(value, option.value, re.I | re.S):
            raise refusal(option, advice)


def refusal(option: Option, advice: str) -> CommandError:
    return CommandError(
        f"{option} would have restricted access, and Leveret cannot apply it. {advice}",
        BAD_SETTINGS,
    )

"""How what a handler raises becomes a response."""

import logging

from leveret.management.http.answers import json_response
from leveret.storage.errors import StorageError
from leveret.web.errors import HttpError
from leveret.web.requests import Request
from leveret.web.responses import Response
from leveret.wire import errors

logger = logging.getLogger(__name__)

_LONGEST_REASON = 2000
_STATUSES: tuple[tuple[type[errors.AmqpError], int], ...] = (
    (errors.NotFound, 404),
    (errors.LoginRefused, 401),
    (errors.AccessRefused, 401),
    (errors.InternalError, 503),
    (errors.ResourceError, 503),
)
_ERRORS = {
    400: "bad_request",
    401: "not_authorised",
    404: "Object Not Found",
    405: "method_not_allowed",
    408: "request_timeout",
    413: "payload_too_large",
    431: "headers_too_large",
    500: "internal_error",
    503: "unavailable",
}
# Some clients, such as the Nagios checks, give their password only to a realm of this name.
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="RabbitMQ Management", charset="UTF-8"'}


def status_of(error: errors.AmqpError) -> int:
    return next((status for kind, status in _STATUSES if isinstance(error, kind)), 400)


def explain(error: Exception, request: Request) -> Response:
    match error:
        case HttpError():
            refusal = error
        case errors.AmqpError():
            challenge = _CHALLENGE if isinstance(error, errors.LoginRefused) else None
            refusal = HttpError(status_of(error), str(error), challenge)
        case StorageError():
            logger.error("Cannot store a change: %s", error)
            refusal = HttpError(503, str(error))
        case _:
            logger.error("Internal error in %s %s", request.method, request.path, exc_info=error)
            refusal = HttpError(500, "the broker's log has the details")
    return explain_refusal(refusal)


def explain_refusal(error: HttpError) -> Response:
    reason = str(error)[:_LONGEST_REASON].encode(errors="replace").decode()
    response = json_response({"error": _ERRORS[error.status], "reason": reason}, error.status)
    response.headers |= error.headers
    return response

"""Vhosts, with their limits, policies and parameters."""

from msgspec import Struct

from leveret.management import listings, parameters, policies, tenancy
from leveret.management.forms import PolicyForm, ValueForm, VhostForm
from leveret.management.http.account_routes import LimitForm
from leveret.management.http.calls import Call, Routes
from leveret.management.operator import Operator
from leveret.management.vhost_config import OPERATOR_POLICY, POLICY
from leveret.management.views.totals import vhost_details

route = Routes()

_POLICY = ("/policies/{vhost}/{name}", "/operator-policies/{vhost}/{name}")
_PARAMETER = "/parameters/{component}/{vhost}/{name}"


@route("GET", "/vhosts")
async def list_vhosts(call: Call) -> object:
    return listings.vhosts(call.operator)


@route("GET", "/vhosts/{vhost}")
async def show_vhost(call: Call) -> object:
    return vhost_details(call.operator, call["vhost"])


class _Destination(Struct):
    node: str


@route("POST", "/vhosts/{vhost}/move")
async def move_vhost(call: Call) -> None:
    await tenancy.move_vhost(call.operator, call["vhost"], (await call.form(_Destination)).node)


@route("PUT", "/vhosts/{vhost}")
async def put_vhost(call: Call) -> object:
    return await tenancy.put_vhost(call.operator, call["vhost"], await call.form(VhostForm))


@route("DELETE", "/vhosts/{vhost}")
async def delete_vhost(call: Call) -> None:
    await tenancy.delete_vhost(call.operator, call["vhost"])


@route("GET", "/vhost-limits", "/vhost-limits/{vhost}")
async def list_vhost_limits(call: Call) -> object:
    return tenancy.vhost_limits(call.operator, call.get("vhost"))


@route("PUT", "/vhost-limits/{vhost}/{name}")
async def put_vhost_limit(call: Call) -> None:
    value = (await call.form(LimitForm)).value
    await tenancy.set_vhost_limit(call.operator, call["vhost"], call["name"], value)


@route("DELETE", "/vhost-limits/{vhost}/{name}")
async def delete_vhost_limit(call: Call) -> None:
    await tenancy.set_vhost_limit(call.operator, call["vhost"], call["name"], None)


def _kind(call: Call) -> str:
    return OPERATOR_POLICY if call.request.path.startswith("/api/operator-") else POLICY


def _policy(call: Call) -> tuple[Operator, str, str, str]:
    return call.operator, _kind(call), call["vhost"], call["name"]


@route("GET", "/policies", "/policies/{vhost}", "/operator-policies", "/operator-policies/{vhost}")
async def list_policies(call: Call) -> object:
    return policies.policies(call.operator, _kind(call), call.get("vhost"))


@route("GET", *_POLICY)
async def show_policy(call: Call) -> object:
    return policies.policy(*_policy(call))


@route("PUT", *_POLICY)
async def put_policy(call: Call) -> object:
    return await policies.put_policy(*_policy(call), await call.form(PolicyForm))


@route("DELETE", *_POLICY)
async def delete_policy(call: Call) -> None:
    await policies.delete_policy(*_policy(call))


def _parameter(call: Call) -> tuple[Operator, str, str, str]:
    return call.operator, call["component"], call["vhost"], call["name"]


@route("GET", "/parameters", "/parameters/{component}", "/parameters/{component}/{vhost}")
async def list_parameters(call: Call) -> object:
    return parameters.parameters(call.operator, call.get("component"), call.get("vhost"))


@route("GET", _PARAMETER)
async def show_parameter(call: Call) -> object:
    return parameters.parameter(*_parameter(call))


@route("PUT", _PARAMETER)
async def put_parameter(call: Call) -> object:
    return await parameters.put_parameter(*_parameter(call), (await call.form(ValueForm)).value)


@route("DELETE", _PARAMETER)
async def delete_parameter(call: Call) -> None:
    await parameters.delete_parameter(*_parameter(call))

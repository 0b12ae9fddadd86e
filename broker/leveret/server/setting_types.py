"""The kinds of value that a setting can take. Each reads text, or a value from a TOML file."""

import ipaddress
import re
from decimal import Decimal
from pathlib import Path
from typing import ClassVar

lazy from leveret.server.memory import available_memory

KIB, MIB, GIB, TIB = (1 << bits for bits in (10, 20, 30, 40))
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_AMOUNT = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,20})?) ?([a-z%]*)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_SWITCHES = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}


class Kind:
    placeholder = "TEXT"

    def parse(self, value: object) -> object:
        """Raises a ValueError whose text continues "the setting ..."."""
        raise NotImplementedError

    def show(self, value: object) -> str:
        return str(value)

    def bounds(self) -> str:
        return ""


class Text(Kind):
    def __init__(self, placeholder: str) -> None:
        self.placeholder = placeholder

    def parse(self, value: object) -> object:
        if not isinstance(value, str) or not value or _CONTROL.search(value):
            raise ValueError("must be one line of text")
        return value


class Secret(Text):
    """Its value is never repeated in an error."""


class DatabaseUrl(Secret):
    def parse(self, value: object) -> str:
        url = str(super().parse(value)).strip()
        if not url.startswith(("postgresql://", "postgres://")):
            raise ValueError("must be a URL such as postgresql://user:password@host/database")
        return url


class HostAndPort(Kind):
    placeholder = "HOST[:PORT]"

    def parse(self, value: object) -> tuple[str, int | None]:
        found = re.fullmatch(
            r"(?:([\w.-]+)|\[([0-9a-fA-F:.]+)\])(?::([0-9]{1,5}))?", str(value).strip()
        )
        if found is None or int(found[3] or 0) > 65535:
            raise ValueError("must be a host, or host:port, with an IPv6 address in [brackets]")
        return found[1] or found[2], int(found[3]) if found[3] else None


class Location(Text):
    def parse(self, value: object) -> Path:
        if isinstance(value, str) and _CONTROL.search(value):
            raise ValueError("must be a path (in TOML, backslashes need 'single quotes')")
        try:
            return Path(str(super().parse(value))).expanduser()
        except RuntimeError:
            raise ValueError("must start with a home folder that exists") from None


class Switch(Kind):
    placeholder = "true|false"

    def parse(self, value: object) -> bool:
        if (word := str(value).strip().lower()) not in _SWITCHES:
            raise ValueError("must be true or false")
        return _SWITCHES[word]

    def show(self, value: object) -> str:
        return str(value).lower()


class Choice(Kind):
    def __init__(self, *choices: str) -> None:
        self._choices = choices
        self.placeholder = "|".join(choices)

    def parse(self, value: object) -> str:
        if (word := str(value).strip().lower()) not in self._choices:
            raise ValueError(f"must be one of {', '.join(self._choices)}")
        return word


class Networks(Kind):
    placeholder = "CIDR,..."

    def parse(self, value: object) -> tuple[Network, ...]:
        parts = value if isinstance(value, list) else str(value).replace(",", " ").split()
        try:
            return tuple(ipaddress.ip_network(str(part), strict=False) for part in parts)
        except ValueError:
            raise ValueError("must list addresses or networks such as 172.17.0.0/16") from None


class Count(Kind):
    placeholder = "N"
    expected = "a whole number"
    units: ClassVar[dict[str, int | Decimal]] = {"": 1}

    def __init__(self, least: int, most: int) -> None:
        self._least = least
        self._most = most

    def parse(self, value: object) -> float:
        number, unit = _amount(value)
        if unit in self.units:
            exact = number * self.units[unit]
            if self._least <= exact <= self._most and (unit or self._fits(exact)):
                return self._convert(exact)
        raise ValueError(f"must be {self.expected}, {self.bounds()}")

    def _fits(self, number: Decimal) -> bool:
        return number % 1 == 0

    def _convert(self, number: Decimal) -> float:
        return int(number)

    def bounds(self) -> str:
        return f"from {self.show(self._least)} to {self.show(self._most)}"


class Port(Count):
    placeholder = "PORT"
    expected = "a port number"

    def __init__(self) -> None:
        super().__init__(0, 65535)


class Size(Count):
    placeholder = "SIZE"
    expected = "a size in bytes, or with a unit such as MB or GiB"
    units: ClassVar[dict[str, int | Decimal]] = {"": 1, "b": 1} | {
        prefix + suffix: base**power
        for power, prefix in enumerate("kmgt", start=1)
        for suffix, base in (("b", 1000), ("ib", 1024), ("i", 1024))
    }

    def show(self, value: object) -> str:
        return _in_largest_unit(value, {"TiB": TIB, "GiB": GIB, "MiB": MIB, "KiB": KIB})


class Memory(Size):
    placeholder = "SIZE|N%"
    expected = "a percentage up to 100%, or a size such as 2GiB"

    def parse(self, value: object) -> float:
        number, unit = _amount(value)
        if unit == "%" and 0 < number <= 100:
            return max(int(available_memory() * number / 100), self._least)
        return super().parse(value)


class Duration(Count):
    placeholder = "TIME"
    expected = "a time in seconds, or with a unit (ms, s, min, h, d)"
    units: ClassVar[dict[str, int | Decimal]] = {
        "ms": Decimal("0.001"),
        "": 1,
        "s": 1,
        "m": 60,
        "min": 60,
        "h": 3600,
        "d": 86400,
    }

    def _fits(self, number: Decimal) -> bool:
        return True

    def _convert(self, number: Decimal) -> float:
        return float(number)

    def show(self, value: object) -> str:
        return _in_largest_unit(value, {"d": 86400, "h": 3600, "min": 60, "s": 1})


def _amount(value: object) -> tuple[Decimal, str | None]:
    """A number and its unit. The unit is None if the value is no amount at all."""
    found = _AMOUNT.fullmatch(str(value).strip().lower())
    return (Decimal(found[1]), found[2]) if found else (Decimal(0), None)


def _in_largest_unit(value: object, units: dict[str, int]) -> str:
    if isinstance(value, int | float) and value:
        for name, size in units.items():
            if value % size == 0:
                return f"{int(value) // size}{name}"
    return str(value)

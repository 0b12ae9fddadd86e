"""A message's properties. They travel as the publisher's own bytes; this finds things in them."""

from typing import Final, final

from librt.strings import BytesWriter, write_i32_be
from mypy_extensions import i32, i64, mypyc_attr, u8

from leveret.wire import tables
from leveret.wire.errors import FrameError, PreconditionFailed
from leveret.wire.numbers import long_at, short_at
from leveret.wire.tables import Table

# A property is named by its flag. They follow one another from the highest flag to the lowest.
CONTENT_TYPE: Final = 1 << 15
CONTENT_ENCODING: Final = 1 << 14
HEADERS: Final = 1 << 13
DELIVERY_MODE: Final = 1 << 12
PRIORITY: Final = 1 << 11
CORRELATION_ID: Final = 1 << 10
REPLY_TO: Final = 1 << 9
EXPIRATION: Final = 1 << 8
MESSAGE_ID: Final = 1 << 7
TIMESTAMP: Final = 1 << 6
TYPE: Final = 1 << 5
USER_ID: Final = 1 << 4
APP_ID: Final = 1 << 3
CLUSTER_ID: Final = 1 << 2

NO_EXPIRATION: Final = -1
MAX_TTL: Final = 315_360_000_000  # ten years, in milliseconds


@final
@mypyc_attr(acyclic=True)
class Properties:
    """Checks the flags and properties of a content header, and notes what the broker acts on."""

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.flags: i64 = 0
        self.persistent = False
        self.priority: i64 = 0
        self.has_extra_keys = False  # a CC or BCC header
        self._headers_at: i64 = 0
        self._headers_end: i64 = 0
        self._scan()

    def _scan(self) -> None:
        raw = self.raw
        if len(raw) < 2:
            raise FrameError("cannot decode properties: they are cut short")
        self.flags = left = short_at(raw, 0)
        at: i64 = 2
        flag: i64 = CONTENT_TYPE
        while left and flag >= CLUSTER_ID:
            if left & flag:
                left ^= flag
                end = _property_end(raw, at, flag)
                if flag == HEADERS:
                    self._scan_headers(at + 4, end)
                elif flag == DELIVERY_MODE:
                    self.persistent = raw[at] == 2
                elif flag == PRIORITY:
                    self.priority = raw[at]
                at = end
            flag >>= 1
        if left or at != len(raw):
            raise FrameError("cannot decode properties: they do not match their flags")

    def _scan_headers(self, at: i64, end: i64) -> None:
        raw = self.raw
        self._headers_at = at
        self._headers_end = end
        while at < end:
            name_size: i64 = raw[at]
            field_at = at + 1 + name_size
            after = tables.field_end(raw, field_at, end)
            if raw[field_at] == tables.TABLE or raw[field_at] == tables.ARRAY:
                tables.check_nested(raw, field_at, after, tables.ANY_NESTING)
            if name_size <= 3 and raw[field_at - 1] == ord("C"):
                self.has_extra_keys |= raw[at + 1 : field_at] in (b"CC", b"BCC")
            at = after

    def has(self, flag: i64) -> bool:
        return self.flags & flag != 0

    def encoded(self, flag: i64) -> bytes:
        """A property as it is on the wire; empty if the message lacks it."""
        start, end = self._span(flag)
        return self.raw[start:end]

    def text(self, flag: i64) -> bytes:
        """The value of a short string property; empty if the message lacks it."""
        start, end = self._span(flag)
        return self.raw[start + 1 : end]

    def expiration(self) -> i64:
        if not self.has(EXPIRATION):
            return NO_EXPIRATION
        text = self.text(EXPIRATION)
        if text.removeprefix(b"+").isdigit() and int(text) <= MAX_TTL:
            return int(text)
        raise PreconditionFailed(
            f"invalid expiration '{text.decode(errors='replace')}': "
            f"expected a whole number of milliseconds from 0 to {MAX_TTL}"
        )

    def header(self, name: bytes) -> bytes | None:
        raw = self.raw
        at = self._headers_at
        while at < self._headers_end:
            field_at = at + 1 + raw[at]
            after = tables.field_end(raw, field_at, self._headers_end)
            if raw[at] == len(name) and raw[at + 1 : field_at] == name:
                return raw[field_at:after]
            at = after
        return None

    def headers(self) -> Table:
        return tables.split_table(self.raw, self._headers_at, self._headers_end)

    def replace(self, flag: i64, encoded: bytes) -> Properties:
        """A copy with one property set to its wire form, or removed if that is empty."""
        start, end = self._span(flag)
        flags: int = self.flags | flag if encoded else self.flags & ~flag
        return Properties(flags.to_bytes(2, "big") + self.raw[2:start] + encoded + self.raw[end:])

    def with_headers(self, headers: Table) -> Properties:
        return self.replace(HEADERS, tables.table_field(headers)[1:])

    def with_header(self, name: str, field: bytes) -> Properties:
        encoded = tables.encode_name(name)
        if self.header(encoded) is not None:
            return self.with_headers(self.headers() | {name: field})
        # Every delivery from a stream gets one, so a new header is spliced in.
        raw, out = self.raw, BytesWriter()
        start, end = self._span(HEADERS)
        entries = raw[self._headers_at : self._headers_end]
        out.append(u8((self.flags | HEADERS) >> 8))
        out.write(raw[1:start])
        write_i32_be(out, i32(len(entries) + 1 + len(encoded) + len(field)))
        out.write(entries)
        out.append(u8(len(encoded)))
        out.write(encoded)
        out.write(field)
        out.write(raw[end:])
        return Properties(out.getvalue())

    def _span(self, wanted: i64) -> tuple[i64, i64]:
        """Where a property is, or would go."""
        at: i64 = 2
        flag: i64 = CONTENT_TYPE
        while flag > wanted:
            if self.flags & flag:
                at = _property_end(self.raw, at, flag)
            flag >>= 1
        return at, _property_end(self.raw, at, flag) if self.has(flag) else at


def _property_end(raw: bytes, at: i64, flag: i64) -> i64:
    length: i64 = len(raw)
    end = length + 1
    if flag & (DELIVERY_MODE | PRIORITY):
        end = at + 1
    elif flag == TIMESTAMP:
        end = at + 8
    elif flag == HEADERS:
        if at + 4 <= length:
            end = at + 4 + long_at(raw, at)
    elif at < length:
        end = at + 1 + raw[at]
    if end > length:
        raise FrameError("cannot decode properties: they are cut short")
    return end

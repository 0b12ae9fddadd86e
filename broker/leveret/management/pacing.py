"""Keeps a coroutine's long loop from holding up the broker's clients."""

import asyncio
import heapq
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import batched
from typing import Any

_SLICE_SECONDS = 0.002
_SORTED_AT_ONCE = 10_000
_BYTES_PER_SLICE = 1 << 20


async def rest_after(bytes_handled: int) -> None:
    """Gives each pass over a large text a turn of its own."""
    if bytes_handled > _BYTES_PER_SLICE:
        await asyncio.sleep(0)


async def in_slices[T](items: Iterable[T]) -> AsyncIterator[Iterator[T]]:
    """Each slice ends once its consumer has had a couple of milliseconds. Exhaust every one."""
    remaining, exhausted = iter(items), False

    def next_slice() -> Iterator[T]:
        nonlocal exhausted
        deadline = time.monotonic() + _SLICE_SECONDS
        for item in remaining:
            yield item
            if time.monotonic() > deadline:
                return
        exhausted = True

    yield next_slice()
    while not exhausted:
        await asyncio.sleep(0)
        yield next_slice()


def fill_for_a_slice[T](results: list[T], items: Iterator[T]) -> bool:
    """Whether there may be more. Lighter than `in_slices`, which counts for short lists."""
    deadline = time.monotonic() + _SLICE_SECONDS
    for item in items:
        results.append(item)
        if time.monotonic() > deadline:
            return True
    return False


async def paced_list[T](items: Iterable[T]) -> list[T]:
    results: list[T] = []
    remaining = iter(items)
    while fill_for_a_slice(results, remaining):
        await asyncio.sleep(0)
    return results


async def paced_map[T, U](convert: Callable[[T], U], items: Iterable[T]) -> list[U]:
    return await paced_list(map(convert, items))


async def paced_filter[T](wanted: Callable[[T], bool], items: Iterable[T]) -> list[T]:
    results: list[T] = []
    async for part in in_slices(items):
        results += filter(wanted, part)
    return results


async def paced_clear(items: list[Any] | dict[Any, Any]) -> None:
    """For the last references to many objects, since freeing them takes time too."""
    remove = items.pop if isinstance(items, list) else items.popitem
    async for steps in in_slices(range(len(items))):
        for _ in steps:
            remove()


def lazily_sorted[T: tuple[str, ...]](items: list[T]) -> Iterator[T]:
    """Does the work as they are taken. It uses the list up."""
    heapq.heapify(items)
    while items:
        yield heapq.heappop(items)


async def paced_sorted[T](items: Sequence[T], key: Callable[[T], Any]) -> list[T]:
    """Stable, and asks for each key once."""
    key_at = (await paced_map(key, items)).__getitem__
    if len(items) <= _SORTED_AT_ONCE:
        return [items[index] for index in sorted(range(len(items)), key=key_at)]
    runs = await paced_map(
        partial(sorted, key=key_at), batched(range(len(items)), _SORTED_AT_ONCE, strict=False)
    )
    return await paced_map(items.__getitem__, heapq.merge(*runs, key=key_at))

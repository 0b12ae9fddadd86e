"""Inspect the shop's worker, call each of its tasks and print the results."""

import sys
import time

from shop import app, book_courier, change_price, charge, ship

TIMEOUT = 20

workers = app.control.inspect(limit=1, timeout=TIMEOUT).active_queues()
if not workers:
    sys.exit("No worker answered. Start one with: celery --app shop worker")
for queues in workers.values():
    print("inspect:", *sorted(queue["name"] for queue in queues))

print("direct:", charge.delay(3, 14).get(TIMEOUT))
print("topic:", ship.delay("teapot").get(TIMEOUT))

change_price.delay("teapot", 12)
print("fanout: sent; the worker prints it once for each of two queues")

start = time.monotonic()
result = ship.apply_async(["kettle"], countdown=2).get(TIMEOUT)
print(f"countdown: {result} after {time.monotonic() - start:.1f} s")

print("retry:", book_courier.delay().get(TIMEOUT))

"""A visitor to the web console, without a browser."""

import html
import json
import re
from urllib.parse import urlencode

from conformance.support.api import Api


class Visitor:
    def __init__(self, http_url):
        self._http = Api(http_url, user=None)
        self.cookie = ""
        self.token = ""

    def try_login(self, name, password, headers=None, **query):
        body = urlencode({"username": name, "password": password}).encode()
        return self._http.call("POST", "/login", body, headers, **query)

    def log_in(self, name="guest", password="guest"):
        reply = self.try_login(name, password)
        assert reply.status == 303, reply.body
        self.cookie = reply.headers["Set-Cookie"].partition(";")[0]
        self.token = re.search(r'name="csrf-token" content="(.*?)"', self.page(""))[1]
        return self

    def get(self, address, /, headers=None, **query):
        target = f"/{address}" + (f"?{urlencode(query)}" if query else "")
        return self._http.call("GET", target, None, {"Cookie": self.cookie} | (headers or {}))

    def page(self, address, /, **query):
        reply = self.get(address, **query)
        assert reply.status == 200, words_of(reply.body.decode())
        return reply.body.decode()

    def words(self, address, /, **query):
        return words_of(self.page(address, **query))

    def is_logged_in(self, headers=None):
        return b"csrf-token" in self.get("", headers).body

    def attempt(self, action, fields=None, /, headers=None, **query):
        headers = {"Cookie": self.cookie, "X-CSRF-Token": self.token} | (headers or {})
        body = fields if isinstance(fields, bytes) else json.dumps(fields or {}).encode()
        return self._http.call("POST", f"/do/{action}?{urlencode(query)}", body, headers)

    def do(self, action, fields=None, /, **query):
        reply = self.attempt(action, fields, **query)
        assert reply.status == 200, reply.body
        return reply.json


def words_of(page):
    """What the main part of a page says."""
    main = page.partition("<main")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", "<" + main)).split())


def links_of(page):
    return [html.unescape(each) for each in re.findall(r'<a [^>]*href="([^"#]+)', page)]

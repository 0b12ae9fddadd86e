// Runs before the page is drawn: it sets the theme, and follows addresses of RabbitMQ's pages.
"use strict";

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;

function translate(hash) {
  const [area, first, second] = hash.slice(2).split("?")[0].split("/").map(decodeURIComponent);
  const one = area.slice(0, -1);
  if (["queues", "exchanges"].includes(area)) {
    return second ? `${one}?${new URLSearchParams({ vhost: first, name: second })}` : area;
  }
  if (["connections", "channels", "users", "vhosts"].includes(area)) {
    return first ? `${one}?${new URLSearchParams({ name: first })}` : area;
  }
  return new Map([["policies", "policies"], ["limits", "vhosts"]]).get(area) ?? "./";
}

function followOldAddress() {
  if (location.hash.startsWith("#/")) location.replace(translate(location.hash));
}

followOldAddress();
addEventListener("hashchange", followOldAddress);

import { post } from "./actions.js";
import "./browser.js";
import "./charts.js";
import { on } from "./dom.js";
import "./filters.js";
import { togglePause } from "./live.js";

on("click", "#pause", (button) => button.setAttribute("aria-pressed", togglePause()));

on("click", "#theme", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const chosen = (localStorage.theme ?? system) === "dark" ? "light" : "dark";
  document.documentElement.dataset.theme = chosen;
  if (chosen === system) localStorage.removeItem("theme");
  else localStorage.theme = chosen;
});

on("click", "#log-out", async () => {
  await post("do/log-out", "{}");
  location.assign("./");
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search], .trial [name=key]");
  if (event.key === "/" && search && !event.target.closest("input, textarea, select, dialog")) {
    event.preventDefault();
    search.select();
  }
});

// On a phone, the navigation is a strip that scrolls.
const sections = document.getElementById("sections");
const current = sections.querySelector("[aria-current]");
if (current) sections.scrollLeft = current.offsetLeft - (sections.clientWidth - current.clientWidth) / 2;

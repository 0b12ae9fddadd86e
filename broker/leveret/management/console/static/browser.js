// The message browser: choosing messages, fetching more, and laying out JSON.

import { format, make, on } from "./dom.js";
import { fetchPage } from "./live.js";

const PAGE_SIZE = 20;
const DEEPEST_INDENT = 30;
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"?(\s*:)?|\{\s*\}|\[\s*\]|[{}[\],]|[^\s"{}[\],]+/g;

const browser = document.getElementById("browser");
const all = (selector) => [...browser.querySelectorAll(selector)];
const messages = (count) => `${format(count)} message${count === 1 ? "" : "s"}`;

let scanned = Number(browser?.dataset.scanned);
let fetching = false;

function describe() {
  const { holder, search, total } = browser.dataset;
  const boxes = all(".messages > li > input");
  const ids = boxes.filter((box) => box.checked).map((box) => box.value);
  const isEveryBox = ids.length > 0 && ids.length === boxes.length;
  const whole = browser.querySelector("#whole input");
  if (whole) {
    whole.parentElement.hidden = !isEveryBox || !browser.querySelector("[rel=next]");
    whole.checked &&= !whole.parentElement.hidden;
    Object.assign(browser.querySelector("#select-shown"), { checked: isEveryBox, indeterminate: ids.length && !isEveryBox });
  }
  const everything = search ? `every message that matches “${search}”` : `all ${messages(Number(total))}`;
  const chosen = whole?.checked ? everything : messages(ids.length);
  for (const button of all("[data-choice]")) {
    button.disabled = !ids.length;
    button.dataset.title = `${button.dataset.choice} ${chosen} from ${holder}?`;
    button.dataset.fill = JSON.stringify(whole.checked ? { ids: "", all: "1" } : { ids: ids.join(), all: "" });
  }
  const found = `Found ${format(all(".messages > li").length)} in ${format(scanned)} of ${messages(Number(total))}`;
  browser.querySelector("#selection").textContent = ids.length ? `Selected ${chosen}` : search ? found : messages(Number(total));
}

// A request searches only briefly, so it may take many to fill a page.
async function fetchUntil(count) {
  if (fetching) return;
  fetching = true;
  let next;
  while ((next = browser.querySelector("[rel=next]")) && all(".messages > li").length < count) {
    const page = await fetchPage(next.href);
    if (!page) break;
    scanned += Number(page.getElementById("browser").dataset.scanned);
    browser.querySelector(".messages").append(...page.querySelectorAll(".messages > li"));
    const further = page.querySelector("[rel=next]");
    if (further) next.href = further.getAttribute("href");
    else if (all(".messages > li").length) next.parentElement.remove();
    else browser.querySelector("#rest").replaceWith(page.getElementById("rest"));
    describe();
  }
  fetching = false;
}

function isJson(text, isCut) {
  if (isCut) return /^\s*(\{\s*"|\[\s*["{[\d])/.test(text);
  try {
    return typeof JSON.parse(text) === "object";
  } catch {
    return false;
  }
}

// By tokens rather than by value, so that large numbers and repeated names stay as they were sent.
function* layOut(text) {
  let depth = 0;
  const newLine = () => "\n" + "  ".repeat(Math.min(Math.max(depth, 0), DEEPEST_INDENT));
  for (const [token, colon] of text.matchAll(JSON_TOKEN)) {
    if (token === "{" || token === "[") depth += 1;
    if (token === "}" || token === "]") depth -= 1;
    if (["{", "[", ","].includes(token)) yield token + newLine();
    else if (["}", "]"].includes(token)) yield newLine() + token;
    else if (colon) yield* [make("span", "json-name", token.slice(0, -colon.length)), ": "];
    else yield make("span", token.startsWith('"') ? "json-text" : "json-value", token);
  }
}

on("toggle", ".messages details", (details) => {
  const body = details.querySelector("[data-body]");
  if (!body) return;
  delete body.dataset.body;
  if (isJson(body.textContent, "cut" in body.dataset)) body.replaceChildren(...layOut(body.textContent));
});

on("change", "#browser input", (input) => {
  if (input.id === "select-shown") for (const box of all(".messages > li > input")) box.checked = input.checked;
  describe();
});

on("click", "#browser [rel=next]", (_, event) => {
  event.preventDefault();
  fetchUntil(all(".messages > li").length + PAGE_SIZE);
});

if (browser) {
  describe();
  fetchUntil(PAGE_SIZE);
}

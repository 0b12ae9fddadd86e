// Keeps elements with data-live current, by fetching the page again and changing what differs.

const INTERVAL_MS = 2500;

let paused = false;
let pressing = false;
let latest = 0;

export function togglePause() {
  paused = !paused;
  return paused;
}

// Returns nothing if the page cannot be had, and a banner then says why.
export async function fetchPage(address) {
  const banner = document.getElementById("stale");
  let problem = "The broker does not answer.";
  try {
    const response = await fetch(address);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (page.querySelector(".login")) problem = "Your session has ended: reload to log in again.";
    else problem = response.ok ? "" : (page.getElementById("failure")?.textContent ?? problem);
    return problem ? undefined : page;
  } catch {
    return undefined;
  } finally {
    banner.hidden = !problem;
    const text = problem && `${problem} This page is out of date.`;
    if (banner.textContent !== text) banner.textContent = text;
  }
}

// What the visitor has asked for is always shown. An update by the clock gives way to them.
export async function refresh(byClock = false) {
  const [turn, address] = [++latest, location.href];
  const page = await fetchPage(address);
  if (!page || turn !== latest || address !== location.href) return;
  const focused = document.activeElement;
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (fresh && !(byClock && isInUse(region))) morph(region, fresh);
  }
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
}

function isInUse(region) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && selection.containsNode(region, true);
  return pressing || isSelected || region.querySelector("[data-hovered]");
}

function morph(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (!(node instanceof Element)) {
    node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  // A row keeps its element wherever it moves to, and so keeps the focus.
  const spare = Map.groupBy(node.childNodes, kindOf);
  const children = [...fresh.childNodes].map((wanted) => {
    const kept = spare.get(kindOf(wanted))?.shift();
    if (kept) morph(kept, wanted);
    return kept ?? wanted;
  });
  for (const unwanted of [...spare.values()].flat()) unwanted.remove();
  let place = node.firstChild;
  for (const child of children) {
    if (child === place) place = place.nextSibling;
    else node.insertBefore(child, place);
  }
}

const kindOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

async function tick() {
  if (!paused && !document.hidden) await refresh(true);
  setTimeout(tick, INTERVAL_MS);
}

addEventListener("pointerdown", () => (pressing = true));
for (const type of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
  addEventListener(type, () => (pressing = false));
}
if (!document.querySelector("#failure, #browser")) setTimeout(tick, INTERVAL_MS);

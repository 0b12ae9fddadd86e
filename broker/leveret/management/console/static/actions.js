// Opens dialogs, sends forms with data-action, and shows how that went.

import { make, on } from "./dom.js";
import { refresh } from "./live.js";

const TOAST_MS = 5000;

export async function post(address, body) {
  const headers = { "X-CSRF-Token": document.querySelector("meta[name=csrf-token]").content };
  try {
    const reply = await (await fetch(address, { method: "POST", headers, body })).json();
    return reply.reason ? { error: reply.reason } : reply;
  } catch {
    return { error: "The broker did not answer, so this may or may not have been done." };
  }
}

function notice({ message, caveats }) {
  const lines = (caveats ?? []).map((caveat) => make("small", "", caveat));
  return make("p", lines.length ? "notice" : "notice good", message, ...lines);
}

// One with caveats stays until it is clicked.
function toast(done) {
  const element = notice(done);
  element.onclick = () => element.remove();
  document.getElementById("toasts").append(element);
  if (!done.caveats?.length) setTimeout(element.onclick, TOAST_MS);
}

function clearOutcome(form) {
  form.querySelector(".outcome").replaceChildren();
  form.querySelector(".error")?.remove();
  for (const input of form.querySelectorAll("[aria-invalid]")) {
    input.removeAttribute("aria-invalid");
    input.removeAttribute("aria-describedby");
  }
}

function showError(form, { error, field }) {
  const input = form.querySelector(`[name="${field}"]:not([type=hidden])`);
  if (!input) {
    form.querySelector(".outcome").append(make("p", "notice bad", error));
    return;
  }
  const note = make("p", "error", error);
  note.id = `${form.closest("dialog")?.id}-error`;
  note.role = "alert";
  input.closest("label").after(note);
  input.setAttribute("aria-invalid", "true");
  input.setAttribute("aria-describedby", note.id);
  input.focus();
}

// A file is sent as the body, and the other fields then go in the address.
function send(form) {
  const data = new FormData(form);
  const { file, ...fields } = Object.fromEntries([...data.keys()].map((name) => [name, data.getAll(name).join()]));
  if (file) return post(`${form.dataset.action}?${new URLSearchParams(fields)}`, data.get("file"));
  return post(form.dataset.action, JSON.stringify(fields));
}

on("submit", "form[data-action]", async (form, event) => {
  event.preventDefault();
  if (form.ariaBusy) return;
  clearOutcome(form);
  form.ariaBusy = "true";
  const reply = await send(form);
  form.ariaBusy = null;
  if (reply.error) {
    showError(form, reply);
  } else if ("stay" in form.dataset) {
    form.querySelector(".outcome").append(notice(reply));
    refresh();
  } else if (reply.location || document.getElementById("browser")) {
    sessionStorage.done = JSON.stringify(reply);
    if (reply.location) location.assign(reply.location);
    else location.reload();
  } else {
    form.closest("dialog").close();
    toast(reply);
    refresh();
  }
});

// A button can give its dialog words, an action and values.
on("click", "[data-open]", ({ dataset }) => {
  const dialog = document.getElementById(dataset.open);
  const form = dialog.querySelector("form");
  clearOutcome(form);
  if (!("stay" in form.dataset)) form.reset();
  form.dataset.action = dataset.action ?? form.dataset.action;
  for (const slot of form.querySelectorAll("[data-slot]")) {
    slot.textContent = dataset[slot.dataset.slot] ?? slot.textContent;
  }
  const values = JSON.parse(dataset.fill ?? "{}");
  for (const input of form.querySelectorAll("[name]")) {
    const value = values[input.name];
    if (value === undefined) continue;
    if (input.type === "checkbox") input.checked = value.includes(input.value);
    else input.value = value;
  }
  dialog.showModal();
});

on("click", "[data-close]", (button) => button.closest("dialog").close());

// Adds a line to a table, with its example value selected so that typing replaces it.
on("click", "[data-insert]", (chip) => {
  const area = chip.closest(".field").querySelector("textarea");
  area.value = [area.value.trimEnd(), chip.dataset.insert].filter(Boolean).join("\n");
  area.focus();
  area.setSelectionRange(area.value.lastIndexOf(" = ") + 3, area.value.length);
});

if (sessionStorage.done) toast(JSON.parse(sessionStorage.done));
sessionStorage.removeItem("done");

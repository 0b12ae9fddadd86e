// A form with data-filter changes the address, and with it the page, while it is typed in.
// The attribute's value is a parameter that a change makes meaningless.

import { on } from "./dom.js";
import { refresh } from "./live.js";

const PAUSE_MS = 150;

let timer;

function apply(form) {
  const address = new URL(location.href);
  address.searchParams.delete(form.dataset.filter);
  for (const { name, type, checked, value } of form.elements) {
    if (name && value && (type !== "checkbox" || checked)) address.searchParams.set(name, value);
    else address.searchParams.delete(name);
  }
  history.replaceState(null, "", address);
  clearTimeout(timer);
  timer = setTimeout(refresh, PAUSE_MS);
}

on("input", "form[data-filter]", apply);
on("submit", "form[data-filter]", (form, event) => {
  event.preventDefault();
  apply(form);
});
on("change", "form[data-submit-on-change]", (form) => form.submit());

// Handlers go on the document, since elements come and go with each update.
export function on(type, selector, handle) {
  const listener = (event) => {
    const found = event.target.closest?.(selector);
    if (found) handle(found, event);
  };
  document.addEventListener(type, listener, true);
}

// Strings become text, never markup.
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

export const format = (number) => number.toLocaleString("en-US", { maximumFractionDigits: number < 100 ? 1 : 0 });

// Building the page. What the service says only ever becomes text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

// Leaves alone what has not changed, so that a warning can be copied, and a screen reader says it once.
export function fill(id, ...children) {
  const next = byId(id).cloneNode();
  next.append(...children);
  if (!next.isEqualNode(byId(id))) byId(id).replaceChildren(...next.childNodes);
}

// Messages put commands and settings between backticks.
export function message(text) {
  return element("p", "", ...text.split(/`([^`]*)`/).map((part, n) => (n % 2 ? element("code", "", part) : part)));
}

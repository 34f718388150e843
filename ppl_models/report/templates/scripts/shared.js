// The page is complete without scripts. They hide what is not chosen, and add searching, sorting and saving figures.
document.documentElement.classList.add("js");

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const whenReady = (start) => document.addEventListener("DOMContentLoaded", start);
const number = (value) => value.toLocaleString("en");
// Searches ignore case and accents.
const folded = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();

// Users' text goes into the page through this alone, and so stays text.
function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

function onClick(selector, act) {
  document.addEventListener("click", (event) => {
    const target = event.target.closest(selector);
    if (target) act(target, event);
  });
}

// An index is parsed only when it is first needed, so that a large page opens at once.
function lazily(make) {
  let made;
  return () => (made ??= make());
}

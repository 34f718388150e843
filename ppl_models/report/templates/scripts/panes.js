// Of the panes in one place, such as the topics' cards, one is shown. Each has an address, and Back returns to the last.
const shownPanes = () => all(".panes > .shown").map((pane) => pane.id);
const addressed = (hash) => document.getElementById(hash.slice(1));

function showPane(pane) {
  if (!pane?.matches(".panes > .pane") || pane.matches(".shown")) return;
  pane.parentElement.querySelector(":scope > .shown")?.classList.remove("shown");
  pane.classList.add("shown");
  for (const link of all(".roving a", pane.parentElement.parentElement)) {
    const isCurrent = link.getAttribute("href") === `#${pane.id}`;
    link.setAttribute("aria-current", isCurrent);
    if (isCurrent) makeTabStop(link);
  }
  pane.dispatchEvent(new Event("shown", { bubbles: true }));
}

// The page stays still if the start of the pane is in sight already.
function reveal(target) {
  const top = target.getBoundingClientRect().top;
  if (!target.matches(".pane") || top < 0 || top > innerHeight - 150) target.scrollIntoView();
}

function go(hash, { replace = false } = {}) {
  history.replaceState(shownPanes(), "");
  showPane(addressed(hash));
  history[replace || hash === location.hash ? "replaceState" : "pushState"](shownPanes(), "", hash);
}

// A list of links is one Tab stop, and the arrow keys move within it.
function makeTabStop(link) {
  for (const other of all("a", link.closest(".roving"))) other.setAttribute("tabindex", other === link ? 0 : -1);
}

document.addEventListener("keydown", (event) => {
  const list = event.target.closest(".roving");
  if (!list || event.altKey || event.ctrlKey || event.metaKey) return;
  const links = all("a", list).filter((link) => !link.closest("[hidden]"));
  const at = links.indexOf(event.target);
  const link = links[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: links.length - 1 }[event.key]];
  if (!link) return;
  event.preventDefault();
  makeTabStop(link);
  link.focus();
  if ("followsFocus" in list.dataset) go(link.getAttribute("href"), { replace: location.hash !== "" });
});

onClick('a[href^="#"]', (link, event) => {
  const hash = link.getAttribute("href");
  const target = addressed(hash);
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(hash);
  // A pane beside the list that chose it leaves the list where it is.
  const isBeside = target.matches(".extra") && target.getBoundingClientRect().left > link.getBoundingClientRect().left;
  if (!isBeside) reveal(target);
  if (event.detail > 0 && link.closest(".roving")) return;
  target.setAttribute("tabindex", -1);
  target.focus({ preventScroll: true });
});

addEventListener("popstate", (event) => {
  for (const id of event.state ?? []) showPane(document.getElementById(id));
  if (event.state || !addressed(location.hash)) return;
  showPane(addressed(location.hash));
  reveal(addressed(location.hash));
});

whenReady(() => {
  for (const list of all(".roving")) makeTabStop(list.querySelector("a"));
  showPane(addressed(location.hash));
  for (const panes of all(".panes:not(:has(> .shown))")) showPane(panes.firstElementChild);
  addressed(location.hash)?.scrollIntoView();
});

// The network fades the ribbons that do not leave the chosen topic.
document.addEventListener("shown", ({ target }) => {
  const network = target.closest(".network");
  if (!network) return;
  const chosen = network.querySelector('[aria-current="true"]')?.dataset.node;
  for (const ribbon of all("[data-source]", network)) {
    ribbon.classList.toggle("faded", chosen !== undefined && ribbon.dataset.source !== chosen);
  }
});

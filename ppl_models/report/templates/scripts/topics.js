// Sorting and searching the list of topics, and the order of their words.
const SORTS = {
  share: (a, b) => b.dataset.share - a.dataset.share,
  growth: (a, b) => b.dataset.change - a.dataset.change,
  decline: (a, b) => a.dataset.change - b.dataset.change,
  name: (a, b) => nameOf(a).localeCompare(nameOf(b)),
  number: (a, b) => a.dataset.number - b.dataset.number,
};
const MAX_COMPLETIONS = 5;
const MIN_STEM = 4;

const nameOf = (row) => row.querySelector("bdi").textContent;

// A term stands for itself, or else for the commonest words that begin with it, or else for its longest stem.
function entriesFor(term, index) {
  const exact = index.filter((entry) => entry.key === term);
  if (exact.length) return exact;
  const longer = index.filter((entry) => entry.key.startsWith(term));
  if (longer.length) return longer.slice(0, MAX_COMPLETIONS);
  const stems = index.filter(({ key }) => key.length >= Math.max(MIN_STEM, term.length - 3) && term.startsWith(key));
  return stems.sort((a, b) => b.key.length - a.key.length).slice(0, 1);
}

// The words that were found, and each topic's uses of them.
function lookUp(query, index) {
  const terms = index.some((entry) => entry.key === query) ? [query] : query.split(/[\s,]+/).filter(Boolean);
  const entries = [...new Set(terms.flatMap((term) => entriesFor(term, index)))];
  const uses = new Map();
  for (const { pairs } of entries) {
    for (let at = 0; at < pairs.length; at += 2) uses.set(pairs[at], (uses.get(pairs[at]) ?? 0) + pairs[at + 1]);
  }
  return { words: entries.map(({ word }) => `“${word}”`), total: entries.reduce((sum, { total }) => sum + total, 0), uses };
}

function finding(typed, { words, total }, matches) {
  const topics = `${matches} ${matches === 1 ? "topic" : "topics"}`;
  if (words.length) return `${words.join(", ")}: ${number(total)} uses, mostly in ${topics}.`;
  if (matches) return `“${typed}” is in the name of ${topics}.`;
  return `“${typed}” is not among the model’s words, which leave out the commonest and the rarest.`;
}

whenReady(() => {
  const [search, sort, status] = ["search", "sort", "found"].map((id) => document.getElementById(id));
  if (!search) return;
  const body = document.querySelector(".list tbody");
  const rows = [...body.rows];
  const index = lazily(() =>
    JSON.parse(search.dataset.index).map(([word, total, ...pairs]) => ({ key: folded(word), word, total, pairs })),
  );

  function update(query = folded(search.value.trim())) {
    const found = query ? lookUp(query, index()) : { uses: new Map() };
    const usesOf = (row) => found.uses.get(Number(row.dataset.number)) ?? 0;
    const isNamed = (row) => ` ${folded(nameOf(row))}`.includes(` ${query}`) || row.dataset.number === query;
    for (const row of rows) {
      row.hidden = !usesOf(row) && !isNamed(row);
      row.querySelector(".uses")?.remove();
      const text = `${number(usesOf(row))} of these uses`;
      if (usesOf(row)) row.cells[0].append(element("small", { className: "uses" }, text));
    }
    body.append(...rows.sort((a, b) => usesOf(b) - usesOf(a) || SORTS[sort.value](a, b)));
    body.closest(".rows").scrollTop = 0;
    const matches = rows.filter((row) => !row.hidden);
    status.textContent = query ? finding(search.value.trim(), found, matches.length) : "";
    if (matches.length) makeTabStop(matches[0].querySelector("a"));
    return matches[0]?.querySelector("a");
  }

  search.addEventListener("input", () => update());
  search.addEventListener("keydown", (event) => event.key === "Enter" && update()?.click());
  sort.addEventListener("change", () => update());
  addEventListener("beforeprint", () => update(""));
  addEventListener("afterprint", () => update());
  onClick(".explorer td.word", (cell) => {
    search.value = cell.textContent.trim();
    update();
    search.scrollIntoView({ block: "nearest" });
  });
  onClick(".list tbody tr", (row, event) => {
    if (event.target.closest("a")) return;
    row.querySelector("a").dispatchEvent(new MouseEvent("click", event));
  });
});

// The list scrolls to a topic that was chosen elsewhere, without moving the page.
document.addEventListener("shown", ({ target }) => {
  const row = target.closest(".explorer")?.querySelector('tr:has([aria-current="true"])');
  if (!row) return;
  const rows = row.closest(".rows");
  const [inner, outer] = [row, rows].map((part) => part.getBoundingClientRect());
  if (inner.top < outer.top || inner.bottom > outer.bottom) rows.scrollTop += inner.top - outer.top - outer.height / 3;
});

onClick("button[data-order]", ({ dataset: { order } }) => {
  document.documentElement.dataset.order = order;
  for (const button of all("button[data-order]")) button.ariaPressed = button.dataset.order === order;
});

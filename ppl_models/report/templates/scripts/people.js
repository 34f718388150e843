// Looking up an author. The matches take the place of the most active authors in their table.
const MAX_AUTHORS = 10;

const authorLink = (name) => element("a", { className: "author", href: "#people" }, element("bdi", {}, name));

whenReady(() => {
  const search = document.getElementById("author");
  if (!search) return;
  const [body, status, heading] = ["tbody", "[role=status]", "h3"].map((part) => document.querySelector(`#authors ${part}`));
  const [mostActive, title] = [[...body.rows], heading.textContent];
  const [names, columns] = [search.dataset.names, search.dataset.columns].map((text) => JSON.parse(text));
  const index = lazily(() => JSON.parse(search.dataset.index).map((entry) => ({ key: folded(entry[0]), entry })));

  function topicLine(topic, share) {
    const label = [element("i", {}, String(topic)), " ", element("bdi", {}, names[topic])];
    return element("p", {}, element("a", { className: "topic", href: `#topic-${topic}` }, ...label), ` ${share}`);
  }

  function row([name, messages, topics = [], group = "", alike = []]) {
    const cells = {
      author: [authorLink(name)],
      messages: [number(messages)],
      topics: topics.flatMap((topic, at) => (at % 2 ? [] : [topicLine(topic, topics[at + 1])])),
      group: [group],
      alike: alike.flatMap((other) => [authorLink(other), " "]),
    };
    const copy = mostActive[0].cloneNode(true);
    columns.forEach((key, at) => copy.cells[at].replaceChildren(...cells[key]));
    return copy;
  }

  function update(typed = search.value.trim()) {
    const query = folded(typed);
    const matches = query ? index().filter(({ key }) => key.includes(query)) : [];
    const shown = matches.sort((a, b) => (b.key === query) - (a.key === query)).slice(0, MAX_AUTHORS);
    body.replaceChildren(...(query ? shown.map(({ entry }) => row(entry)) : mostActive));
    heading.textContent = query ? `Authors with “${typed}” in their name` : title;
    const more = matches.length > shown.length ? `; these are the ${shown.length} most active` : "";
    status.textContent = query ? `${number(matches.length)} found${more}.` : "";
  }

  search.addEventListener("input", () => update());
  addEventListener("beforeprint", () => update(""));
  addEventListener("afterprint", () => update());
  onClick("a.author", (link) => {
    search.value = link.textContent;
    update();
    search.scrollIntoView({ block: "nearest" });
  });
});

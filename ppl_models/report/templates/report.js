"use strict";
// Without this script a topic in the network is a plain link to its card. With it, the card comes to the network.
for (const explorer of document.querySelectorAll(".explorer")) {
  const panel = explorer.querySelector(".panel");

  const show = (number) => {
    const card = document.getElementById(`${explorer.dataset.prefix}-${number}`).cloneNode(true);
    card.removeAttribute("id");
    card.querySelector("details")?.setAttribute("open", "");
    panel.replaceChildren(card);
    for (const node of explorer.querySelectorAll("[data-node]")) {
      node.classList.toggle("chosen", node.dataset.node === number);
    }
  };

  const highlight = (number) => {
    for (const edge of explorer.querySelectorAll("[data-edge]")) {
      edge.classList.toggle("faded", number !== null && !edge.dataset.edge.split("-").includes(number));
    }
  };

  explorer.addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (!link) {
      if (event.target.closest(".network")) highlight(null);
      return;
    }
    event.preventDefault();
    const number = (link.getAttribute("href") ?? link.getAttribute("xlink:href")).split("-").pop();
    show(number);
    highlight(number);
    if (panel.getBoundingClientRect().top > innerHeight * 0.8) panel.scrollIntoView({ block: "nearest" });
  });

  show(explorer.dataset.first);
  const network = explorer.querySelector(".network");
  network.scrollLeft = (network.scrollWidth - network.clientWidth) / 2;
}

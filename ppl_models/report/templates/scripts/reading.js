// Long messages, wide tables and print.
onClick("button.more", (button) => {
  const isOpen = button.parentElement.querySelector(".said").classList.toggle("open");
  button.ariaExpanded = isOpen;
  button.textContent = isOpen ? "Show less" : "Read in full";
});

// A card's examples show where its listed words stand in them.
document.addEventListener("shown", ({ target }) => {
  const listed = new Set(all("td.word", target).map((cell) => folded(cell.textContent.trim())));
  for (const said of all(".examples :is(.said, .subject):not(:has(mark))", target)) {
    const pieces = said.textContent.split(/([\p{L}\p{M}\p{N}]+)/u);
    said.replaceChildren(...pieces.map((piece) => (listed.has(folded(piece)) ? element("mark", {}, piece) : piece)));
  }
});

// Only what is too wide for its place is a Tab stop, at which the arrow keys scroll it. Likewise, only a message
// that is in fact cut short offers the rest.
whenReady(() => {
  const observer = new ResizeObserver((entries) => {
    for (const { target } of entries) {
      if (target.matches(".said")) {
        if (!target.clientHeight || target.matches(".open") || target.scrollHeight > target.clientHeight + 1) continue;
        observer.unobserve(target);
        target.classList.add("open");
        target.parentElement.querySelector(".more").remove();
      } else if (target.scrollWidth > target.clientWidth) target.tabIndex = 0;
      else target.removeAttribute("tabindex");
    }
  });
  for (const part of all(".scroll, .said.long")) observer.observe(part);
});

let openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint = all("details:not([open])");
  for (const fold of openedForPrint) fold.open = true;
});
addEventListener("afterprint", () => {
  for (const fold of openedForPrint) fold.open = false;
});

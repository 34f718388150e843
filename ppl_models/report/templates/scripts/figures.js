// Saving a figure as an SVG file that needs neither this page nor its styles.
const SVG = "http://www.w3.org/2000/svg";
const PAINT = ["opacity", "fill", "fill-opacity", "stroke", "stroke-width", "stroke-dasharray", "paint-order", "vector-effect"];
const FONT = ["font-size", "font-weight"];
const [MARGIN, ROW, GAP, MARK, STRETCHED] = [16, 22, 18, 200, 440];

function shape(name, attributes, ...children) {
  const made = document.createElementNS(SVG, name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

function withStyles(source, attributes) {
  const copy = source.cloneNode(true);
  const copies = all("*", copy);
  all("*", source).forEach((part, at) => {
    const style = getComputedStyle(part);
    for (const key of part.matches("text, tspan") ? [...PAINT, ...FONT] : PAINT) copies[at].setAttribute(key, style.getPropertyValue(key));
    for (const key of ["href", "tabindex", "class"]) copies[at].removeAttribute(key);
  });
  return shape("svg", { ...attributes, overflow: "visible" }, ...copy.childNodes);
}

const pen = lazily(() => Object.assign(document.createElement("canvas").getContext("2d"), { font: "bold 12px Arial" }));
const widthOf = (text) => Math.ceil(pen().measureText(text).width);
const textOf = (node) => node.textContent.replace(/\s+/g, " ").trim();

// A cell's text, with what is set small in brackets.
function cellText(cell) {
  const copy = cell.cloneNode(true);
  for (const small of all("small", copy)) small.replaceWith(` (${small.textContent})`);
  copy.querySelector(".to")?.prepend(" → ");
  return textOf(copy);
}

// Text and marks, column by column.
function tableDrawing(table) {
  const rows = [...table.rows].filter((row) => !row.hidden);
  const parts = [];
  let x = 0;
  for (let column = 0; column < rows[0].cells.length; column++) {
    const cells = rows.map((row) => row.cells[column]);
    const texts = cells.map(cellText);
    const hasMarks = cells.some((cell) => cell.querySelector("svg"));
    const room = Math.max(0, ...texts.slice(hasMarks ? 1 : 0).map(widthOf));
    const markWidth = !hasMarks ? 0 : room ? MARK : MARK / 3;
    cells.forEach((cell, at) => {
      parts.push(shape("text", { x, y: ROW * at + 12, "font-weight": at ? "normal" : "bold" }, texts[at]));
      const mark = cell.querySelector("svg");
      if (!mark) return;
      const scale = mark.hasAttribute("viewBox") ? { viewBox: mark.getAttribute("viewBox"), preserveAspectRatio: "none" } : {};
      parts.push(withStyles(mark, { x: x + room + 6, y: ROW * at + 1, width: markWidth, height: 14, ...scale }));
    });
    x += Math.max(room + markWidth, widthOf(texts[0])) + GAP;
  }
  return { parts, width: x, height: ROW * rows.length };
}

// A figure is a row of drawings, of which one stretches.
function figureDrawing(figure) {
  const height = Number(figure.firstElementChild.getAttribute("height"));
  const parts = [];
  let x = 0;
  for (const drawing of figure.children) {
    const width = Number(drawing.getAttribute("width") ?? STRETCHED);
    parts.push(withStyles(drawing, { x, width, height }));
    x += width;
  }
  return { parts, width: x, height };
}

function wrapped(text, width) {
  const lines = [];
  for (const word of text.split(" ").filter(Boolean)) {
    if (lines.length && widthOf(`${lines.at(-1)} ${word}`) <= width) lines.push(`${lines.pop()} ${word}`);
    else lines.push(word);
  }
  return lines;
}

onClick("button[data-svg]", (button) => {
  const block = button.closest(".block");
  const figure = block.querySelector(".figure");
  const { parts, width, height } = figure ? figureDrawing(figure) : tableDrawing(block.querySelector("table"));
  const key = wrapped(all(":scope > .note:not(.sides), .key", block).map(textOf).join(" "), width);
  const size = { width: Math.max(width, 1.2 * widthOf(button.dataset.svg)) + 2 * MARGIN, height: height + 15 * key.length + 3 * MARGIN + ROW };
  const file = shape(
    "svg",
    { ...size, viewBox: `0 0 ${size.width} ${size.height}`, "font-family": "Arial, Helvetica, sans-serif", "font-size": 12 },
    shape("rect", { ...size, fill: "white" }),
    shape("text", { x: MARGIN, y: MARGIN + 10, "font-size": 14, "font-weight": "bold" }, button.dataset.svg),
    shape("g", { transform: `translate(${MARGIN} ${MARGIN + ROW + 4})` },
      ...parts,
      ...key.map((line, at) => shape("text", { y: height + MARGIN + 15 * at, "font-size": 11 }, line)),
    ),
  );
  const href = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(new XMLSerializer().serializeToString(file))}`;
  element("a", { href, download: `${button.dataset.svg}.svg` }).click();
});

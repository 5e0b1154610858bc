// On a long page a chart is drawn once it can be seen, so that folded groups cost nothing.
const long = document.querySelectorAll(".chart").length > 40;

async function drawVisible() {
  for (const chart of document.querySelectorAll(".chart:not([data-state])")) {
    if (chart.dataset.state || (long && chart.closest(".fold:not([open])"))) continue;
    chart.dataset.state = "drawing";
    try {
      const specification = JSON.parse(chart.nextElementSibling.textContent);
      await vegaEmbed(chart, specification, { renderer: "svg", actions: false });
      // It shrinks to fit a narrow screen while it stays legible, and scrolls beyond that.
      const svg = chart.querySelector("svg");
      svg.style.minWidth = `${0.72 * svg.getAttribute("width")}px`;
      chart.closest("figure").style.flexBasis = `${Math.max(320, svg.getAttribute("width"))}px`;
      chart.dataset.state = "drawn";
    } catch (error) {
      chart.dataset.state = "failed";
      chart.textContent = `This chart could not be drawn: ${error.message}`;
      console.error(error);
    }
  }
}

const collator = new Intl.Collator("en", { numeric: true });

// Cells without a value go last, in either direction.
function sortBy(heading) {
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.children) other.ariaSort = null;
  heading.ariaSort = direction > 0 ? "ascending" : "descending";
  const body = heading.closest("table").tBodies[0];
  const compare = (first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
    const [hasA, hasB] = [a, b].map((cell) => "value" in cell.dataset);
    if (hasA !== hasB) return hasB - hasA;
    if (hasA) return direction * (a.dataset.value - b.dataset.value);
    return direction * collator.compare(a.textContent, b.textContent);
  };
  body.append(...[...body.rows].sort(compare));
}

for (const heading of document.querySelectorAll("th[scope=col]")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  button.addEventListener("click", () => sortBy(heading));
  heading.append(button);
}
document.addEventListener("toggle", drawVisible, true);
addEventListener("beforeprint", () => {
  const printed = long ? "details:not(.fold), #answer .fold:not(:has(.chart)), #warnings .fold" : "details";
  for (const folded of document.querySelectorAll(printed)) folded.open = true;
});

function openSection(hash) {
  const section = document.getElementById(hash.slice(1))?.querySelector("details");
  if (section) section.open = true;
}

for (const link of document.querySelectorAll("nav a")) link.addEventListener("click", () => openSection(link.hash));
openSection(location.hash);
drawVisible();

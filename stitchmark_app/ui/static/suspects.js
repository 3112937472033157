// A verdict for each image that the user found somewhere, newest first.
import { $, fromTemplate, notify, showLines } from "./dom.js";
import { onFiles } from "./drops.js";
import { download, post } from "./server.js";

function outline(svg, { size, preview, outlines }) {
  svg.setAttribute("viewBox", `0 0 ${size.join(" ")}`);
  svg.querySelector("image").setAttribute("href", preview);
  for (const corners of outlines) {
    svg.appendChild(document.createElementNS(svg.namespaceURI, "polygon")).setAttribute("points", corners.join(" "));
  }
  svg.removeAttribute("hidden");
}

async function judge(file, row) {
  const named = `?name=${encodeURIComponent(file.name)}`;
  try {
    const verdict = await (await post(`check${named}`, file)).json();
    row.className = verdict.found ? "good" : "";
    showLines(row, verdict.lines);
    outline(row.querySelector("svg"), verdict);
    const onclick = () => download(`report${named}`, `${file.name} report.html`, file).catch((error) => notify(error.message));
    Object.assign(row.querySelector(".report"), { hidden: false, onclick });
  } catch (error) {
    row.className = "bad";
    showLines(row, [error.message]);
  }
}

// One at a time, so that a folder of suspects leaves the page room for its other requests.
let last = Promise.resolve();
onFiles($("suspects-input"), (file) => {
  const row = fromTemplate("verdict");
  row.querySelector("strong").textContent = file.name;
  row.querySelector(".remove").onclick = () => row.remove();
  showLines(row, ["Looking…"]);
  $("verdicts").prepend(row);
  last = last.then(() => judge(file, row));
});

// The list of works, the choices, and the loop that keeps the page up to date.
import { compare } from "./compare.js";
import { $, fromTemplate, notify, showLines } from "./dom.js";
import { onFiles } from "./drops.js";
import { renderSecret } from "./secret.js";
import { GONE, download, post } from "./server.js";
import "./suspects.js";

const fields = [...$("choices").querySelectorAll("[name]")];
const valueOf = (field) => (field.type === "checkbox" ? "checked" : "value");
const rows = new Map();
let state = null;
let asked = 0;
let previewed = null;

// Actions go one after another, so that Protect cannot overtake an image that was just dropped.
let last = Promise.resolve();
function act(address, body, complain = notify) {
  const mine = (last = last
    .then(() => post(address, body))
    .then(() => true, (error) => void complain(error.message))
    .then(async (done) => (last === mine && (await refresh()), done)));
  return mine;
}

// Starting sends the choices as they stand on the page, so that nothing starts with others.
function withChoices(address) {
  $("refusal").textContent = "";
  const choices = Object.fromEntries(fields.map((field) => [field.name, field[valueOf(field)]]));
  return act(address, JSON.stringify(choices), (message) => {
    $("refusal").textContent = message;
    $("refusal").scrollIntoView({ block: "nearest" });
  });
}

async function refresh() {
  const turn = ++asked;
  const fresh = await fetch("state").then((response) => response.json()).catch(() => null);
  if (turn !== asked) return;
  if (fresh?.works) render(fresh);
  else $("problem").textContent = fresh?.error ?? GONE;
}

function newRow({ id, name }) {
  const row = fromTemplate("work");
  row.querySelector("img").src = `works/${id}/thumbnail`;
  row.querySelector("strong").textContent = name;
  row.querySelector(".try").onclick = async () => (await withChoices(`start?id=${id}`)) && (previewed = id);
  row.querySelector(".download").onclick = () => download(`works/${id}/download`, name).catch((error) => notify(error.message));
  row.querySelector(".remove").onclick = () => act(`remove?id=${id}`);
  rows.set(id, row);
  return $("works").appendChild(row);
}

function renderWork(work) {
  const row = rows.get(work.id) ?? newRow(work);
  if (work.id === previewed && !work.busy) {
    previewed = null;
    if (work.comparable) compare(work);
  }
  if (row.shown === (row.shown = JSON.stringify(work))) return;
  row.className = work.kind;
  showLines(row, work.lines);
  Object.assign(row.querySelector("progress"), { hidden: work.share === null, value: work.share ?? 0 });
  Object.assign(row.querySelector(".show"), { hidden: !work.comparable, onclick: () => compare(work) });
  Object.assign(row.querySelector(".try"), { hidden: !work.action, textContent: work.action });
  row.querySelector(".download").hidden = work.kind !== "good";
  row.querySelector(".remove").hidden = work.busy;
}

function render(fresh) {
  for (const field of fields) {
    if (fresh.choices[field.name] !== state?.choices[field.name]) field[valueOf(field)] = fresh.choices[field.name];
  }
  state = fresh;
  const listed = new Set(state.works.map((work) => work.id));
  for (const [id, row] of rows) if (!listed.has(id)) rows.delete(id) && row.remove();
  state.works.forEach(renderWork);
  renderSecret(state);
  $("choices").firstElementChild.disabled = $("start").hidden = state.running;
  $("cancel").hidden = $("carry-on").hidden = !state.running;
  $("start").disabled = !state.pending;
  $("start").textContent = state.pending ? `Protect ${state.pending} image${state.pending > 1 ? "s" : ""}` : "Protect";
  $("clear").hidden = !state.works.some((work) => work.kind === "good" && !work.busy);
  $("time").textContent = state.time;
  $("problem").textContent = state.problem;
}

onFiles($("works-input"), (file) => act(`add?name=${encodeURIComponent(file.name)}`, file, (why) => notify(`${file.name}: ${why}`)));
$("choices").onchange = () => withChoices("choose");
$("choices").onsubmit = (event) => event.preventDefault();
$("start").onclick = () => withChoices("start");
$("cancel").onclick = () => act("cancel");
$("clear").onclick = () => act("clear");
$("quit").onclick = () => act("quit");
for (;;) {
  await refresh();
  await new Promise((wake) => setTimeout(wake, 700));
}

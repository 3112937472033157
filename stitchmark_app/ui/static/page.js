// Names and messages only ever go into `textContent`.
import { compare, follow } from "./compare.js";

const $ = (id) => document.getElementById(id);
const CHOICES = ["strength", "effort", "folder"];
const MAX_BYTES = 500e6;
const GONE = "stitchmark is not running. Start it again: it opens a new tab and carries on.";
const items = new Map();
let state = null;
let asked = 0;
let previewed = null;

function paragraph(text) {
  return Object.assign(document.createElement("p"), { textContent: text });
}

function notify(text) {
  const button = Object.assign(document.createElement("button"), { textContent: "Dismiss" });
  const notice = paragraph(text);
  button.onclick = () => notice.remove();
  notice.append(button);
  $("notices").append(notice);
}

async function post(address, body) {
  if (body?.size > MAX_BYTES) throw new Error("A file may have up to 500 MB.");
  const response = await fetch(address, { method: "POST", body }).catch(() => Promise.reject(new Error(GONE)));
  if (response.ok) return response;
  throw new Error((await response.json().catch(() => ({}))).error ?? `That failed (${response.status}).`);
}

// Actions go one after another, so that Protect cannot overtake a folder that was just typed.
let last = Promise.resolve();
function act(address, body) {
  last = last
    .then(() => post(address, body))
    .then(() => true, (error) => notify(body?.name ? `${body.name}: ${error.message}` : error.message))
    .then(async (done) => (await refresh(address === "choose" && !done), done));
  return last;
}

async function refresh(resetChoices = false) {
  const turn = ++asked;
  const fresh = await fetch("state").then((response) => response.json()).catch(() => null);
  if (!fresh) $("problem").textContent = GONE;
  else if (turn === asked || resetChoices) render(fresh, resetChoices);
}

function item(work) {
  const row = $("work").content.firstElementChild.cloneNode(true);
  row.querySelector("img").src = `works/${work.id}/thumbnail`;
  row.querySelector("strong").textContent = work.name;
  row.querySelector("a").href = `works/${work.id}/download`;
  row.querySelector(".try").onclick = async () => (await act(`start?id=${work.id}`)) && (previewed = work.id);
  row.querySelector(".remove").onclick = () => act(`remove?id=${work.id}`);
  items.set(work.id, row);
  return $("works").appendChild(row);
}

function renderWork(work) {
  const row = items.get(work.id) ?? item(work);
  const busy = work.kind === "busy";
  row.className = work.kind;
  row.querySelector("p").textContent = work.text;
  Object.assign(row.querySelector("progress"), { hidden: work.share === null, value: work.share ?? 0 });
  Object.assign(row.querySelector(".show"), { hidden: !work.result || busy, onclick: () => compare(work) });
  row.querySelector("a").hidden = work.kind !== "good";
  Object.assign(row.querySelector(".try"), { hidden: busy, textContent: work.result ? "Redo" : "Try this one" });
  row.querySelector(".remove").hidden = busy;
  if (work.id === previewed && !busy) {
    previewed = null;
    if (work.result) compare(work);
  }
}

function render(fresh, resetChoices) {
  for (const name of CHOICES) {
    if (resetChoices || fresh.choices[name] !== state?.choices[name]) $(name).value = fresh.choices[name];
  }
  state = fresh;
  for (const [id, row] of items) {
    if (!state.works.some((work) => work.id === id)) items.delete(id) && row.remove();
  }
  state.works.forEach(renderWork);
  follow(state.works);
  $("choices").disabled = $("start").hidden = state.running;
  $("cancel").hidden = $("carry-on").hidden = !state.running;
  $("start").disabled = !state.pending;
  $("start").textContent = state.pending ? `Protect ${state.pending} image${state.pending > 1 ? "s" : ""}` : "Protect";
  $("clear").hidden = !state.works.some((work) => work.kind === "good");
  $("time").textContent = state.time;
  $("problem").textContent = state.problem;
  $("key").textContent = state.keys[0];
  $("older").textContent = state.keys.length > 1 ? `Also finds marks of ${state.keys.slice(1).join(", ")}.` : "";
  $("backup-advice").hidden = state.backed_up;
}

function onFiles(input, take) {
  input.onchange = () => {
    take([...input.files]);
    input.value = "";
  };
  input.parentElement.ondrop = (event) => take([...event.dataTransfer.files]);
}

async function check([file]) {
  if (!file) return notify("Save the image as a file first, and drop that.");
  const show = (kind, lines) => {
    $("verdict").className = kind;
    $("verdict").replaceChildren(...[file.name, ...lines].map(paragraph));
  };
  show("", ["Looking…"]);
  try {
    const verdict = await (await post("check", file)).json();
    show(verdict.found ? "good" : "", verdict.lines);
  } catch (error) {
    show("bad", [error.message]);
  }
}

async function backUp() {
  const href = URL.createObjectURL(await (await post("backup")).blob());
  Object.assign(document.createElement("a"), { href, download: `stitchmark-secret-${state.keys[0]}.json` }).click();
  refresh();
}

onFiles($("works-input"), (files) => files.forEach((file) => act(`add?name=${encodeURIComponent(file.name)}`, file)));
onFiles($("suspect-input"), check);
onFiles($("secret-input"), ([file]) => file && act("import", file));
// A drop that misses would otherwise open the image in place of this page.
window.ondragover = window.ondrop = (event) => event.preventDefault();
$("choices").onchange = () => act("choose", JSON.stringify(Object.fromEntries(CHOICES.map((n) => [n, $(n).value]))));
$("start").onclick = () => act("start");
$("cancel").onclick = () => act("cancel");
$("clear").onclick = () => state.works.filter((work) => work.kind === "good").forEach((work) => act(`remove?id=${work.id}`));
$("backup").onclick = () => backUp().catch((error) => notify(error.message));
$("quit").onclick = () => act("quit");
for (;;) {
  await refresh();
  await new Promise((wake) => setTimeout(wake, 700));
}

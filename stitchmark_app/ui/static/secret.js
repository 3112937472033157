// The secret file: its backup, and taking over another.
import { $, notify } from "./dom.js";
import { onFiles } from "./drops.js";
import { download, post } from "./server.js";

const complain = (error) => notify(error.message);

export function renderSecret({ keys: [marking, ...older], backed_up }) {
  $("key").textContent = marking;
  $("older").textContent = older.length ? `It also finds the marks of ${older.join(", ")}.` : "";
  $("backup-advice").hidden = backed_up;
}

function ask(text) {
  const dialog = $("question");
  dialog.querySelector("p").textContent = text;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((answer) => (dialog.onclose = () => answer(dialog.returnValue === "yes")));
}

async function importSecret(file) {
  const { key } = await (await post("secret/name", file)).json();
  const question = `Mark new images with the secret ${key}, from ${file.name}? Whoever else has that file can find, forge \
and erase those marks. The marks that you made before are still found.`;
  if (!(await ask(question))) return;
  await post("secret/import", file);
  notify(`New images are now marked with the secret ${key}.`);
}

async function checkBackup(file) {
  await post("secret/confirm", file);
  notify(`${file.name} is a whole backup. Keep it private, and away from this computer.`);
}

$("backup").onclick = () => download("secret/backup", `stitchmark-${$("key").textContent}.secret`).catch(complain);
onFiles($("backup-input"), (file) => checkBackup(file).catch(complain));
onFiles($("secret-input"), (file) => importSecret(file).catch(complain));

// Files that are chosen or dropped, also in folders.
import { notify } from "./dom.js";

async function* filesIn(entry) {
  if (entry.isFile) return yield await new Promise((take, fail) => entry.file(take, fail));
  const reader = entry.createReader();
  const children = [];
  // A reader gives up to 100 entries at a time.
  for (let some; (some = await new Promise((take, fail) => reader.readEntries(take, fail))).length; ) children.push(...some);
  for (const child of children.sort((a, b) => a.name.localeCompare(b.name))) {
    if (!/^(\.|@eaDir$|__MACOSX$)/.test(child.name)) yield* filesIn(child);
  }
}

async function picturesIn(folder) {
  const suffixes = await (await fetch("suffixes")).json();
  const files = await Array.fromAsync(filesIn(folder));
  const pictures = files.filter(({ name }) => suffixes.some((suffix) => name.toLowerCase().endsWith(suffix)));
  const others = files.length - pictures.length;
  if (!pictures.length) notify(`${folder.name} holds no images.`);
  else if (others) notify(`${folder.name}: left out ${others === 1 ? "1 file that is no image" : `${others} files that are no images`}.`);
  return pictures;
}

export function onFiles(input, take) {
  input.onchange = () => {
    [...input.files].forEach((file) => take(file));
    input.value = "";
  };
  input.parentElement.ondrop = async (event) => {
    // The browser empties `items` at the first `await`.
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    const dropped = items.map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
    if (!dropped.length) notify("Save the image as a file first, and drop that.");
    for (const [entry, file] of dropped) {
      const unreadable = () => (notify(`${file.name} cannot be read.`), []);
      (entry?.isDirectory ? await picturesIn(entry).catch(unreadable) : [file]).forEach((file) => take(file));
    }
  };
}

// A drop that misses would otherwise open the image in place of this page.
window.ondragover = window.ondrop = (event) => event.preventDefault();

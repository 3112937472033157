// Requests to the program behind the page. A failure throws an error in words for the user.
import { element } from "./dom.js";

export const GONE = "stitchmark is not running. Start it again: it opens a new tab and carries on.";
const MAX_BYTES = 500e6;

export async function post(address, body) {
  if (body instanceof File) {
    if (body.size > MAX_BYTES) throw new Error("A file may have up to 500 MB.");
    // Read first, or a file that has gone would look like a program that has.
    body = await body.arrayBuffer().catch(() => Promise.reject(new Error("It cannot be read. Was it moved?")));
  }
  const response = await fetch(address, { method: "POST", body }).catch(() => Promise.reject(new Error(GONE)));
  if (response.ok) return response;
  throw new Error((await response.json().catch(() => ({}))).error ?? GONE);
}

export async function download(address, name, body) {
  const href = URL.createObjectURL(await (await post(address, body)).blob());
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

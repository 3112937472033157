// Two pictures on top of each other, with a divider that stays in the frame while they zoom and move.
import { $ } from "./dom.js";

const [stage, frame, pair, before, after, split, zoom, divider] =
  ["stage", "frame", "pair", "before", "after", "split", "zoom", "divider"].map($);

// The slider says how much of the result shows, and the result is on the right.
function divide() {
  const edge = frame.clientWidth * (1 - split.value / 100);
  stage.style.setProperty("--divider", `${edge}px`);
  stage.style.setProperty("--edge", `${frame.scrollLeft + edge - pair.offsetLeft}px`);
  $("before-label").hidden = split.value > 90;
  $("after-label").hidden = split.value < 10;
}

function resize() {
  if (!before.naturalWidth || !$("compare").open) return;
  const across = (frame.scrollLeft + frame.clientWidth / 2) / frame.scrollWidth;
  const down = (frame.scrollTop + frame.clientHeight / 2) / frame.scrollHeight;
  const fitted = Math.min(frame.offsetWidth, (frame.offsetHeight * before.naturalWidth) / before.naturalHeight);
  const width = Math.floor(fitted * 2 ** zoom.value);
  pair.style.width = `${width}px`;
  pair.classList.toggle("pixels", width > 2 * before.naturalWidth);
  frame.scrollTo(across * frame.scrollWidth - frame.clientWidth / 2, down * frame.scrollHeight - frame.clientHeight / 2);
  divide();
}

export async function compare(work) {
  $("compared").textContent = work.kind === "good" ? work.name : `${work.name}: NOT protected`;
  // Until both have loaded, one half would show another picture, or the original as the result.
  stage.className = "loading";
  $("compare").showModal();
  before.src = `works/${work.id}/before`;
  after.src = `works/${work.id}/after?${Date.now()}`;
  stage.className = await Promise.all([before.decode(), after.decode()]).then(() => "", () => "lost");
  resize();
}

zoom.oninput = window.onresize = resize;
split.oninput = frame.onscroll = divide;
frame.onpointermove = (event) => event.buttons === 1 && frame.scrollBy(-event.movementX, -event.movementY);
divider.onpointerdown = (event) => divider.setPointerCapture(event.pointerId);
divider.onpointermove = (event) => {
  if (!divider.hasPointerCapture(event.pointerId)) return;
  split.value = 100 * (1 - (event.clientX - frame.getBoundingClientRect().left) / frame.clientWidth);
  divide();
};

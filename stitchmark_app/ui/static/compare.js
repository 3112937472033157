// Two pictures on top of each other, with a divider that stays in the frame while they zoom and move.
const [section, frame, pair, before, after, split, zoom, title] =
  ["compare", "frame", "pair", "before", "after", "split", "zoom", "compared"].map((id) => document.getElementById(id));
let shown = null;

function divide() {
  const edge = frame.scrollLeft + (frame.clientWidth * split.value) / 100 - pair.offsetLeft;
  pair.style.setProperty("--edge", `${edge}px`);
}

function resize() {
  if (!before.naturalWidth) return;
  const across = (frame.scrollLeft + frame.clientWidth / 2) / frame.scrollWidth;
  const down = (frame.scrollTop + frame.clientHeight / 2) / frame.scrollHeight;
  const fitted = Math.min(frame.offsetWidth, (frame.offsetHeight * before.naturalWidth) / before.naturalHeight);
  const width = Math.floor(fitted * 2 ** zoom.value);
  pair.style.width = `${width}px`;
  pair.classList.toggle("pixels", width > 2 * before.naturalWidth);
  frame.scrollTo(across * frame.scrollWidth - frame.clientWidth / 2, down * frame.scrollHeight - frame.clientHeight / 2);
  divide();
}

export function compare(work) {
  shown = work;
  section.hidden = false;
  title.textContent = work.name;
  title.className = work.kind === "bad" ? "bad" : "";
  before.src = `works/${work.id}/before`;
  after.src = `works/${work.id}/after?${work.result}`;
}

// Keeps up with a result that was made again or removed, and shows the first one without being asked.
export function follow(works) {
  const results = works.filter((work) => work.result);
  const wanted = results.find((work) => work.id === shown?.id) ?? results[0];
  if (!wanted) [section.hidden, shown] = [true, null];
  else if (wanted.id !== shown?.id || wanted.result !== shown.result) compare(wanted);
}

before.onload = zoom.oninput = window.onresize = resize;
split.oninput = frame.onscroll = divide;
frame.onpointermove = (event) => event.buttons === 1 && frame.scrollBy(-event.movementX, -event.movementY);

// Names and messages only ever go into `textContent`.
export const $ = (id) => document.getElementById(id);

export function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

export function fromTemplate(id) {
  return $(id).content.firstElementChild.cloneNode(true);
}

export function showLines(row, lines) {
  row.querySelector(".lines").replaceChildren(...lines.map((textContent) => element("p", { textContent })));
}

export function notify(textContent) {
  const notice = element("p", { textContent });
  notice.append(element("button", { textContent: "Dismiss", onclick: () => notice.remove() }));
  $("notices").append(notice);
}

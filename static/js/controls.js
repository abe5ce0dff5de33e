// Dragging, line comments and the keyboard. Every change is a command: the page shows only what the server confirmed.
const all = (selector) => [...document.querySelectorAll(selector)];
const on = (type, selector, handle) =>
  document.addEventListener(type, (event) => {
    const found = event.target.closest?.(selector);
    if (found) handle(found, event);
  });

// A form's reset would also empty its <output>, which may hold a new token.
on("done", "form:not([data-keep])", (form) => {
  const said = [...form.querySelectorAll("output")].map((output) => [output, [...output.childNodes]]);
  const chosen = [...form.querySelectorAll(".quick-add select, #controls select")].map((select) => [select, select.value]);
  form.reset();
  said.forEach(([output, nodes]) => output.replaceChildren(...nodes));
  chosen.forEach(([select, value]) => (select.value = value));
});
// A refusal names a field as the API does. Here it gets the label that the reader sees.
on("htmx:after:swap", "form", (form) => {
  const said = form.querySelector(".refusal")?.firstChild;
  const name = said?.data.match(/^[\w.]+(?=[:：])/)?.[0];
  const field = name && form.elements[name];
  if (!field?.labels?.length) return;
  said.data = field.labels[0].querySelector("span").textContent + said.data.slice(name.length);
  field.focus();
});
// An edit sends only the fields that were changed. A form cannot hold every value exactly, and may be out of date.
// The fields that `data-edits` names go together.
on("htmx:config:request", "form[data-edits]", (form, { detail }) => {
  const asDrawn = form.cloneNode(true);
  asDrawn.reset();
  const [before, now] = [asDrawn, form].map((each) => [...new FormData(each)]);
  const group = (name) => (form.dataset.edits.split(" ").includes(name) ? form.dataset.edits : name.split(".")[0]);
  const values = (pairs, name) => JSON.stringify(pairs.filter(([key]) => group(key) === group(name)));
  const shown = new Set([...form.elements].filter((field) => field.type !== "hidden").map((field) => group(field.name)));
  for (const [name] of now) if (shown.has(group(name)) && values(before, name) === values(now, name)) detail.ctx.request.body.delete(name);
});
on("done", "form[data-edits]", (form) => delete form.dataset.edits); // what was drawn is no longer what is stored
on("click", ".toast", (toast) => toast.replaceChildren());

on("click", "[data-fills]", (button) => {
  const field = button.form.elements[button.dataset.fills];
  field.value = button.value;
  field.dispatchEvent(new Event("input", { bubbles: true }));
});

// What is ticked stays, even if the search that replaces its list was sent before the tick.
on("htmx:before:swap", "[name=find]", () => {
  document.getElementById("candidates").before(...all("#candidates label:has(:checked)"));
});

let typing;
on("input", "[data-filters]", (form) => {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  clearTimeout(typing);
  typing = setTimeout(redraw, 150);
});
// Sent by the browser itself, before htmx has taken it over, a form would put its fields in the address.
on("submit", "form:not([method])", (form, event) => event.preventDefault());

// What the card said when it was picked up goes with the command, so that a newer claim is never accepted unseen.
const pickUp = (card) => ({ task_id: card.dataset.task, attempt_no: card.dataset.attempt, from: card.closest(".lane").dataset.lane });

function putDown(held, to) {
  const board = document.getElementById("board");
  const question = { "running failed": board.dataset.abandon, "review done": board.dataset.accept }[`${held.from} ${to}`];
  if (question && !confirm(question)) return;
  htmx.ajax("POST", board.dataset.url, { source: board, target: "#drop-said", values: { ...held, to } });
}

let held;
on("dragstart", ".card", (card) => (held = pickUp(card)));
on("dragover", ".lane", (lane, event) => {
  if (!held) return;
  event.preventDefault();
  document.body.dataset.over = lane.dataset.lane;
});
on("drop", ".lane", (lane, event) => {
  event.preventDefault();
  if (held && held.from !== lane.dataset.lane) putDown(held, lane.dataset.lane);
});
document.addEventListener("dragend", () => {
  held = null;
  delete document.body.dataset.over;
});

on("click", ".line > button", (button) => {
  if (document.getElementById("verdict")?.hidden !== false) return;
  const line = button.parentElement;
  if (!line.nextElementSibling?.matches(".comment")) {
    const comment = document.getElementById("comment").content.firstElementChild.cloneNode(true);
    const [place, code] = comment.querySelectorAll("input");
    place.value = `${line.closest(".file").dataset.path}:${button.textContent}${line.matches(".removed") ? " (removed)" : ""}`;
    code.value = line.querySelector("code").textContent;
    comment.querySelector("b").textContent = place.value;
    line.after(comment);
  }
  line.nextElementSibling.querySelector("textarea").focus();
});
// Comments outlive a change of view.
on("change", "[name=range]", () => {
  const written = all("#diff .comment").filter((comment) => comment.querySelector("textarea").value);
  document.getElementById("other-comments").append(...written);
});

function step(by) {
  const stops = all(".card, .line.added > button, .line.removed > button");
  const at = stops.indexOf(document.activeElement);
  stops[at < 0 ? 0 : at + by]?.focus();
  document.activeElement.scrollIntoView({ block: "center" });
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.isComposing) return;
  if (key === "Enter" && (event.ctrlKey || event.metaKey)) return (target.form?.querySelector("[data-submit]") ?? target.form?.querySelector(".primary"))?.click();
  if (key === "Escape") return (target.closest(".comment")?.previousElementSibling?.querySelector("button") ?? { focus: () => target.blur() }).focus();
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("textarea, select, input:not([type=radio], [type=checkbox])")) return;
  const lane = /^[1-6]$/.test(key) && target.matches(".card") && all(".lane")[key - 1];
  const control = all("[data-key]").find((each) => each.dataset.key === key);
  if (lane) putDown(pickUp(target), lane.dataset.lane);
  else if (key === "j" || key === "k") step(key === "j" ? 1 : -1);
  // A key only chooses a button, so that a stray one cannot give a verdict.
  else if (control) control.matches("a") ? control.click() : control.focus();
  else return;
  event.preventDefault();
});

// Keeps the page in step with the ledger. A browser allows only six connections to a server, so one visible tab
// holds the poll and tells the others. Hidden tabs neither poll nor redraw.
const live = document.getElementById("live");
const header = () => document.getElementById("top").dataset;
const sleep = (ms) => new Promise((done) => setTimeout(done, ms));
const tabs = new BroadcastChannel("kingdom");
// A server that is away is shown on the page. It is not an error for the console, and nothing is swapped in.
const patiently = (...request) =>
  fetch(...request).then((reply) => (reply.status < 500 ? reply : Promise.reject())).catch(() => new Response(null, { status: 304 }));
let news = { revision: Number(header().revision), online: true };
let drawing = false, again = false, timer, lead;

async function redraw() {
  again = true;
  if (drawing || document.hidden) return;
  for (drawing = true; again; await sleep(40)) {
    again = false;
    await htmx.ajax("GET", location.pathname + location.search, { source: live, swap: "innerMorph", fetch: patiently });
    const count = Number(header().attention);
    document.title = document.title.replace(/^(\(\d+\) )?/, count ? `(${count}) ` : "");
    awaitStaleness();
  }
  drawing = false;
}

// A morph may move the nodes that hold a selection, and moving them drops it.
let selected;
live.addEventListener("htmx:before:swap", () => {
  const { anchorNode, anchorOffset, focusNode, focusOffset, isCollapsed } = getSelection();
  selected = isCollapsed ? null : [anchorNode, anchorOffset, focusNode, focusOffset];
});
live.addEventListener("htmx:after:swap", () => {
  const holds = (node, offset) => node.isConnected && offset <= (node.length ?? node.childNodes.length);
  if (selected && holds(...selected) && holds(...selected.slice(2))) getSelection().setBaseAndExtent(...selected);
});

// Gestures end, and workers go on working, with no event.
function awaitStaleness() {
  clearTimeout(timer);
  if (header().staleIn) timer = setTimeout(redraw, Number(header().staleIn));
}

function hear(latest) {
  const isBack = latest.online && !news.online;
  news = latest;
  document.getElementById("offline").hidden = news.online;
  if (!("still" in header()) && (isBack || news.revision > Number(header().revision))) redraw();
}

async function poll(signal) {
  while (!signal.aborted) {
    const reply = await patiently(`/api/events?limit=1&since=${news.revision}&wait=${news.online ? 25 : 0}`, { signal });
    if (signal.aborted) return;
    if (reply.status === 401) return location.reload();
    const told = reply.ok && (await reply.json().catch(() => null));
    hear({ revision: told ? told.revision : news.revision, online: Boolean(told) });
    tabs.postMessage(news);
    await sleep(told ? 20 : 1000);
  }
}

function watch() {
  lead?.abort();
  if (document.hidden) return;
  const { signal } = (lead = new AbortController());
  // Locks need HTTPS or loopback. Without them each visible tab polls for itself.
  if (navigator.locks) navigator.locks.request("kingdom", { signal }, () => poll(signal)).catch(() => {});
  else poll(signal);
  tabs.postMessage("hello");
  if (again) redraw();
}

async function followTranscript() {
  for (;;) {
    await sleep(700);
    const end = document.querySelector("[data-follow]");
    if (!end || document.hidden || !news.online) continue;
    const whole = end.closest("[data-transcript]");
    if (whole.textContent.length > 1_000_000) htmx.trigger(whole, "restart");
    else await htmx.ajax("GET", end.dataset.follow, { source: end, swap: "outerHTML", fetch: patiently });
  }
}

tabs.onmessage = ({ data }) => (data === "hello" ? tabs.postMessage(news) : data.revision >= news.revision && hear(data));
document.addEventListener("visibilitychange", watch);
watch();
awaitStaleness();
followTranscript();

// The server holds each poll until something changes, so the next one follows at once. Hidden tabs do not poll.
const live = document.getElementById("live");
const sleep = (ms) => new Promise((done) => setTimeout(done, ms));
let answered = true;
// A server that is away is shown on the page. It is not an error for the console.
const patiently = (...request) => fetch(...request).catch(() => new Response(null, { status: 304 }));

live.addEventListener("htmx:finally:request", ({ detail: { ctx } }) => {
  if (ctx.sourceElement === live) answered = ctx.response?.status < 300;
});
document.addEventListener("done", (event) => event.target.closest?.("form")?.reset());

(async () => {
  for (;;) {
    if (document.hidden) await new Promise((seen) => document.addEventListener("visibilitychange", seen, { once: true }));
    await htmx.ajax("GET", location.pathname, { source: live, fetch: patiently });
    document.getElementById("offline").hidden = answered;
    await sleep(answered ? 30 : 1500);
  }
})();

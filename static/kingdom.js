// The server holds each poll until something changes, so the next one follows at once. Hidden tabs do not poll.
const live = document.getElementById("live");
let polling = false;

function poll() {
  if (polling || document.hidden) return;
  polling = true;
  htmx.trigger(live, "poll");
}

live.addEventListener("htmx:finally:request", (event) => {
  if (event.detail.ctx.sourceElement !== live) return;
  const answered = event.detail.ctx.response?.status < 400;
  document.getElementById("offline").hidden = answered;
  setTimeout(() => {
    polling = false;
    poll();
  }, answered ? 30 : 1500);
});
document.addEventListener("visibilitychange", poll);
document.addEventListener("done", (event) => event.target.closest?.("form")?.reset());
addEventListener("load", poll);

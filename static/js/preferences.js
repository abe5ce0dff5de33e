// Language, theme and time zone belong to the browser. The server reads them from cookies.
const remember = (name, value) => (document.cookie = `${name}=${value}; path=/; max-age=31536000; samesite=lax`);

// Once the page is shown, since Intl is slow to wake.
addEventListener("load", () => remember("kingdom_zone", Intl.DateTimeFormat().resolvedOptions().timeZone));
document.addEventListener("change", ({ target }) => {
  if (!target.dataset.preference) return;
  remember(target.dataset.preference, target.value);
  location.assign(location.href);
});

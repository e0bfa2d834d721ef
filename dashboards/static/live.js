// Keeps the page current, and says so when it cannot.
const REFRESH_MS = 3000;
const SLOW_MS = 8000;
const GIVE_UP_MS = 30000;
const paused = document.getElementById("paused");
let updatedAt = new Date();
let shown = "";
let timer;

function sayPaused(reason, { offerSignIn = false } = {}) {
  const options = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", timeZoneName: "short" };
  const since = updatedAt.toLocaleString("en-US", { ...options, hourCycle: "h23", timeZone: paused.dataset.zone });
  const [words, link] = paused.children;
  patchText(words.firstChild, `This page has not been updated since ${since}. ${reason}`);
  link.hidden = !offerSignIn;
  link.search = new URLSearchParams({ next: location.pathname + location.search + location.hash });
  paused.hidden = false;
}

function show(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  const token = fresh.querySelector("[name=csrf]").value;
  const focused = document.activeElement;
  for (const part of ["body > header", "main"]) patch(document.querySelector(part), fresh.querySelector(part));
  // After a new sign-in, a dialog that stayed open needs the new token too.
  for (const input of document.querySelectorAll("[name=csrf]")) input.value = token;
  if (document.activeElement !== focused) focused.focus({ preventScroll: true });
  shown = document.querySelector(":popover-open, dialog[open]") ? "" : html;
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(GIVE_UP_MS) });
  if (response.status === 401) {
    return sayPaused("You were signed out, or your key was revoked.", { offerSignIn: true });
  }
  if (response.status === 503) return sayPaused("The server or its database is not available. Trying again.");
  if (!response.ok) return sayPaused(`The server answered with error ${response.status}. Trying again.`);
  const html = await response.text();
  if (html !== shown) show(html);
  drawCharts();
  updatedAt = new Date();
  paused.hidden = true;
}

async function keepRefreshing() {
  clearTimeout(timer);
  if (document.hidden) return;
  timer = null;
  const slow = setTimeout(sayPaused, SLOW_MS, "The server is slow to answer. Still waiting.");
  await refresh().catch(() => sayPaused("The server does not answer. Trying again."));
  clearTimeout(slow);
  timer = setTimeout(keepRefreshing, REFRESH_MS);
}

timer = setTimeout(keepRefreshing, REFRESH_MS);
// With no timer, a request is under way.
document.addEventListener("visibilitychange", () => timer && keepRefreshing());

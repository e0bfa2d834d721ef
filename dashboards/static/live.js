// Keeps the page current without closing, resetting or interrupting anything.
const REFRESH_MS = 3000;
const FOCUSABLE = "a, button, summary, [tabindex]";
let shown = document.querySelector("main").innerHTML;

function isBusy(main) {
  const edited = [...main.querySelectorAll("input")].some((input) => input.value !== input.defaultValue);
  const chosen = [...main.querySelectorAll("option")].some((option) => option.defaultSelected && !option.selected);
  return edited || chosen || main.querySelector(":popover-open, input:focus, select:focus") || !getSelection().isCollapsed;
}

function show(main, fresh) {
  const focused = [...main.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  const { scrollX, scrollY } = window;
  for (const details of fresh.querySelectorAll("details")) {
    details.open = document.getElementById(details.id)?.open ?? false;
  }
  for (const chart of fresh.querySelectorAll(".chart")) {
    const drawn = document.getElementById(chart.id);
    if (drawn) {
      drawn.dataset.figure = chart.dataset.figure;
      chart.replaceWith(drawn);
    }
  }
  main.replaceWith(fresh);
  drawCharts();
  scrollTo(scrollX, scrollY);
  fresh.querySelectorAll(FOCUSABLE)[focused]?.focus({ preventScroll: true });
}

async function refresh() {
  if (document.hidden) return;
  const response = await fetch(location.href);
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  const main = document.querySelector("main");
  if (fresh.innerHTML !== shown && !isBusy(main)) {
    shown = fresh.innerHTML;
    show(main, fresh);
  }
}

async function keepRefreshing() {
  document.getElementById("offline").hidden = await refresh().then(() => true, () => false);
  setTimeout(keepRefreshing, REFRESH_MS);
}
setTimeout(keepRefreshing, REFRESH_MS);

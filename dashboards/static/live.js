// Draws the page's charts, and keeps the page current without closing or resetting anything.
const REFRESH_MS = 3000;
let shown = document.querySelector("main").innerHTML;

function drawCharts() {
  for (const chart of document.querySelectorAll(".chart")) {
    const { data, layout } = JSON.parse(chart.dataset.figure);
    // No toolbar: one of its buttons sends the chart to another host.
    Plotly.react(chart, data, { ...layout, uirevision: "kept" }, { displayModeBar: false, responsive: true });
  }
}

function show(fresh) {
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
  document.querySelector("main").replaceWith(fresh);
  drawCharts();
}

async function refresh() {
  if (document.hidden) return;
  const response = await fetch(location.href);
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  if (fresh.innerHTML !== shown) {
    shown = fresh.innerHTML;
    show(fresh);
  }
}

async function keepRefreshing() {
  document.getElementById("offline").hidden = await refresh().then(() => true, () => false);
  setTimeout(keepRefreshing, REFRESH_MS);
}

drawCharts();
setTimeout(keepRefreshing, REFRESH_MS);

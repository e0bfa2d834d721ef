// Draws each element that holds a figure. A chart that is drawn again keeps its zoom.
const plotlyAddress = document.currentScript.dataset.plotly;
let plotlyArrives;

// Plotly is large, so only a page with a chart fetches it, and the text does not wait for it.
function loadPlotly() {
  plotlyArrives ??= new Promise((onload, reject) => {
    const onerror = () => {
      plotlyArrives = null;
      reject(new Error("The charts could not be loaded."));
    };
    document.head.append(Object.assign(document.createElement("script"), { src: plotlyAddress, onload, onerror }));
  });
  return plotlyArrives;
}

async function drawChart(chart) {
  chart.style.minHeight = `${JSON.parse(chart.dataset.figure).layout.height ?? 0}px`;
  if (!window.Plotly) await loadPlotly();
  await new Promise((resolve) => setTimeout(resolve)); // the reader can scroll between two charts
  const { color } = getComputedStyle(chart);
  if (chart.drawn === color + chart.dataset.figure) return;
  chart.drawn = color + chart.dataset.figure;
  const { data, layout } = JSON.parse(chart.dataset.figure);
  // No toolbar: one of its buttons sends the chart to another host.
  const options = { displayModeBar: false, responsive: true };
  Plotly.react(chart, data, { ...layout, font: { ...layout.font, color }, uirevision: "kept" }, options);
}

function drawCharts() {
  document.querySelectorAll(".chart").forEach(drawChart);
}
drawCharts();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);

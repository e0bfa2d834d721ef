// Draws each element that holds a figure. A chart that is drawn again keeps its zoom.
function drawCharts() {
  for (const chart of document.querySelectorAll(".chart")) {
    const { data, layout } = JSON.parse(chart.dataset.figure);
    const font = { ...layout.font, color: getComputedStyle(chart).color };
    // No toolbar: one of its buttons sends the chart to another host.
    Plotly.react(chart, data, { ...layout, font, uirevision: "kept" }, { displayModeBar: false, responsive: true });
  }
}
// After the other scripts, one of which notes the page as it came.
addEventListener("DOMContentLoaded", drawCharts);

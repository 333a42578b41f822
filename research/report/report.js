// Draws each chart from the JSON beside it.

const axis = { gridcolor: "#eef2f6", zerolinecolor: "#cbd5e1", automargin: true, minexponent: 6, separatethousands: true };
const template = { layout: {
  font: { family: "system-ui, sans-serif", size: 12, color: "#475569" },
  margin: { l: 8, r: 8, t: 16, b: 8 },
  legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", maxheight: 1 },
  showlegend: true,
  xaxis: axis,
  yaxis: { ...axis, title: { standoff: 10 } },
} };

// Plotly does not redraw for paper, which would cut off the right-hand side. This lets it shrink.
function makeScalable(chart) {
  for (const svg of chart.querySelectorAll("svg.main-svg")) {
    svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`);
    chart.style.setProperty("--shape", `${svg.getAttribute("width")} / ${svg.getAttribute("height")}`);
  }
}

// A long legend gets room of its own, and takes none from the curves.
function makeRoomForLegend(chart) {
  const height = Number(chart.dataset.height) + Math.max(0, (chart.querySelector(".legend .bg")?.height.baseVal.value ?? 0) - 30);
  if (height === chart.clientHeight) return;
  chart.style.setProperty("--height", `${height}px`);
  return Plotly.Plots.resize(chart);
}

async function draw(chart) {
  const { data, layout, overTime } = JSON.parse(chart.nextElementSibling.textContent);
  const { ticks, labels, dated } = JSON.parse(chart.closest(".findings").firstElementChild.textContent);
  for (const trace of data) if (trace.meta === "over time") trace.text = labels.slice(-trace.y.length);
  const whole = { ...layout, template, dragmode: shared.dragmode };
  await Plotly.newPlot(chart, data, whole, { displayModeBar: false, responsive: true });
  chart.on("plotly_afterplot", () => makeScalable(chart));
  makeScalable(chart);
  if (overTime && dated) shared.keepDated(chart, () => ({ ticks, labels }));
  await makeRoomForLegend(chart);
}

Promise.all([...document.querySelectorAll(".chart")].map(draw)).then(() => {
  document.body.dataset.drawn = "yes";
});

// Plotly reads some markup in its labels. It is given only agents' names, which can hold none.

const PALETTE = [
  "#4cc9f0", "#ffc857", "#b794ff", "#3ddc97", "#ff8a5c", "#f472b6",
  "#a3e635", "#7c9cff", "#e0b48c", "#5eead4", "#f87171", "#cbd5e1",
];
const SMOOTHED_POINTS = 12;
const colours = new Map();
const page = getComputedStyle(document.body);
const theme = (name) => page.getPropertyValue(`--${name}`).trim();

export function colourOf(agent) {
  if (!colours.has(agent)) colours.set(agent, PALETTE[colours.size % PALETTE.length]);
  return colours.get(agent);
}

function draw(id, traces, { x = {}, y = {}, empty = "", ...more } = {}) {
  const axis = {
    gridcolor: theme("line"), zerolinecolor: "#3a465f", fixedrange: true, automargin: true,
    visible: traces.length > 0, separatethousands: true, exponentformat: "SI", minexponent: 5,
  };
  const note = { text: empty, showarrow: false, xref: "paper", yref: "paper", x: 0.5, y: 0.5 };
  const layout = {
    paper_bgcolor: theme("card"),
    plot_bgcolor: theme("card"),
    font: { color: theme("faint"), family: page.fontFamily, size: 11 },
    margin: { l: 44, r: 8, t: 8, b: 24 },
    showlegend: false,
    hovermode: "x unified",
    hoverlabel: { bgcolor: theme("page"), bordercolor: theme("line"), namelength: -1 },
    xaxis: { ...axis, showgrid: false, zeroline: false, ...x },
    yaxis: { ...axis, ticklabelstandoff: 6, ...y },
    annotations: traces.length ? [] : [note],
    ...more,
  };
  Plotly.react(id, traces, layout, { displayModeBar: false, responsive: true });
}

function lines(ticks, curves = [], width = 1.7) {
  return curves.map(([agent, values]) => ({
    name: agent, x: ticks, y: values, mode: "lines", line: { color: colourOf(agent), width },
  }));
}

export function drawEquity({ ticks, curves }) {
  const traces = ticks.length > 1 ? lines(ticks, curves.pnl, 2) : [];
  const legend = { orientation: "h", x: 0, y: 1, yanchor: "bottom", font: { color: theme("text") } };
  draw("equity", traces, {
    y: { hoverformat: ",.2f" }, empty: "Waiting for the first ticks", legend,
    showlegend: traces.length <= PALETTE.length, uirevision: "keep what is hidden",
  });
}

export function drawPrices(prices, fills) {
  const mid = {
    name: "mid", x: prices.map(([tick]) => tick), y: prices.map(([, price]) => price),
    mode: "lines", line: { color: "#c3cde0", width: 1.3 },
  };
  const largest = Math.max(...fills.map(([, , quantity]) => Math.abs(quantity)));
  // An agent that adjusts a little on every tick would bury the price, so size follows quantity.
  const shares = fills.map(([, , quantity]) => Math.sqrt(Math.abs(quantity) / largest));
  const marks = {
    x: fills.map(([tick]) => tick),
    y: fills.map(([, , , price]) => price),
    text: fills.map(([, agent, quantity]) =>
      `${agent} ${quantity > 0 ? "bought" : "sold"} ${+Math.abs(quantity).toPrecision(4)}`),
    hovertemplate: "%{text} at %{y}<extra></extra>",
    mode: "markers",
    marker: {
      color: fills.map(([, agent]) => colourOf(agent)),
      symbol: fills.map(([, , quantity]) => (quantity > 0 ? "triangle-up" : "triangle-down")),
      size: shares.map((share) => 1.5 + 10.5 * share),
      opacity: 0.9,
      line: { width: 0 },
    },
  };
  draw("prices", prices.length ? [mid, marks] : [], {
    x: { range: [mid.x[0] - 1, mid.x.at(-1) + 1] }, hovermode: "closest", empty: "No tick yet",
  });
}

export function drawCosts(accounts) {
  const traces = ["spread", "fees", "impact"].map((cost) => ({
    type: "bar", orientation: "h", name: cost, marker: { color: theme(cost), line: { width: 0 } },
    y: accounts.map((account) => account.name), x: accounts.map((account) => account[cost]),
  }));
  draw("costs", accounts.some((account) => account.fills) ? traces : [], {
    barmode: "relative", bargap: 0.42, hovermode: "y unified", empty: "No fill yet",
    x: { showgrid: true, hoverformat: ",.2f", rangemode: "tozero" },
    y: { type: "category", autorange: "reversed", dtick: 1, showgrid: false },
  });
}

export function drawBudgets({ ticks, curves }, accounts) {
  const spenders = accounts.filter((account) => account.budget_left < account.exploration_budget);
  const spent = curves.budget_left?.filter(([agent]) => spenders.some((a) => a.name === agent));
  draw("budgets", lines(ticks, spent), {
    y: { rangemode: "tozero", hoverformat: ",.2f" }, empty: "No agent has paid to explore",
  });
}

function smoothed(values) {
  return values.map((value, i) => {
    const recent = values.slice(Math.max(0, i + 1 - SMOOTHED_POINTS), i + 1).filter((v) => v !== null);
    return value === null ? null : recent.reduce((total, v) => total + v) / recent.length;
  });
}

export function drawLearning({ ticks, curves }, figure) {
  const traces = lines(ticks, curves[figure]?.map(([agent, values]) => [agent, smoothed(values)]));
  draw("learning", traces, {
    y: { hoverformat: ".3g", ...scaleFor(traces.flatMap((trace) => trace.y)) },
    empty: "No agent reports on its learning",
  });
}

// Learners' losses differ by orders of magnitude, and a first one may be next to nothing.
function scaleFor(values) {
  const sorted = Float64Array.from(values.filter((value) => value !== null)).sort();
  const [low, high] = [sorted[Math.floor(sorted.length / 20)], sorted.at(-1)].map(Math.log10);
  if (!(sorted[0] > 0 && high - low > 1.5)) return { type: "linear" };
  const range = [Math.max(low, high - 6) - 0.3, high + 0.1];
  return { type: "log", dtick: 1, range, tickformat: "~g" };
}

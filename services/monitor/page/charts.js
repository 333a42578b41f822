// Plotly reads some markup in its labels. It is given only agents' names, which can hold none.

import { byId, size } from "./text.js";

const SMOOTHED_POINTS = 12;
// A hover that lists more agents than this would be taller than the chart.
const LISTED_IN_HOVER = 8;
// Past this many agents, colours alone are hard to tell apart.
const SOLID_LINES = 12;
const LONGEST_LABEL = 20;
const page = getComputedStyle(document.body);
const theme = (name) => page.getPropertyValue(`--${name}`).trim();

function draw(id, traces, { x = {}, y = {}, empty = "", ...more } = {}) {
  const chart = byId(id);
  // A panel with nothing to show, and nothing to say of that, makes room for the others.
  chart.closest("section").hidden = !traces.length && !empty;
  if (!chart.clientWidth) return;
  const axis = {
    gridcolor: theme("line"), zerolinecolor: "#3a465f", fixedrange: true, automargin: true,
    visible: traces.length > 0, separatethousands: true, exponentformat: "SI", minexponent: 5,
  };
  const note = { text: empty, showarrow: false, xref: "paper", yref: "paper", x: 0.5, y: 0.5 };
  Plotly.react(chart, traces, {
    width: chart.clientWidth,
    height: chart.clientHeight,
    paper_bgcolor: theme("card"),
    plot_bgcolor: theme("card"),
    font: { color: theme("faint"), family: page.fontFamily, size: 11 },
    margin: { l: 44, r: 12, t: 8, b: 24 },
    showlegend: false,
    dragmode: shared.dragmode,
    hovermode: traces.length > LISTED_IN_HOVER ? "closest" : "x unified",
    hoverlabel: {
      bgcolor: theme("page"), bordercolor: theme("line"), font: { color: theme("text") }, namelength: -1,
    },
    xaxis: { ...axis, showgrid: false, zeroline: false, ...x },
    yaxis: { ...axis, ticklabelstandoff: 6, ...y },
    annotations: traces.length ? [] : [note],
    ...more,
  }, { displayModeBar: false, doubleClick: false, showTips: false, showAxisDragHandles: false });
}

// A chart over ticks. series has `ticks`, and `times` unless the market's are made up.
function drawOverTime(id, traces, { ticks, times }, view, options) {
  const chart = byId(id);
  const range = [...(view.span ?? [ticks[0], ticks.at(-1)])];
  range[1] += options.ahead ?? 0;
  const dated = times && {
    ...shared.datedAxis(ticks, times, range, chart.clientWidth),
    labelalias: Object.fromEntries(ticks.map((tick, i) => [tick, times[i]])),
  };
  const x = { range, fixedrange: false, hoverformat: times ? "d" : ",d", ...dated };
  draw(id, traces, { ...options, x });
  if (!chart.on) return;
  chart.removeAllListeners("plotly_relayout");
  chart.on("plotly_relayout", ({ "xaxis.range[0]": low, "xaxis.range[1]": high }) => {
    if (low !== undefined) view.zoom(low, high);
  });
}

function lines(ticks, curves = [], { colours, hidden }, width = 1.7) {
  const order = [...colours.keys()];
  return curves.filter(([agent]) => colours.has(agent)).map(([agent, values]) => ({
    name: agent, x: ticks, y: values, mode: "lines", visible: !hidden.includes(agent),
    line: { color: colours.get(agent), width, dash: order.indexOf(agent) < SOLID_LINES ? "solid" : "dot" },
  }));
}

export function drawEquity({ history, halts }, view) {
  const { ticks, curves } = history;
  const traces = ticks.length > 1 ? lines(ticks, curves.pnl, view, 2) : [];
  const marks = traces.flatMap(({ name, y, visible, line }) => halts
    .filter(({ account, tick }) => account === name && tick >= ticks[0] && tick <= ticks.at(-1))
    .map(({ tick, text }) => ({
      name: "halt", x: [tick], y: [y[ticks.findIndex((t) => t >= tick)]], visible, cliponaxis: false,
      mode: "markers", marker: { symbol: "x", size: 11, color: line.color }, hovertemplate: `${text}<extra></extra>`,
    })));
  drawOverTime("equity", [...traces, ...marks], history, view, {
    y: { hoverformat: ",.2f" }, empty: "Waiting for the first ticks",
  });
}

function fillMarks(inTime, colours) {
  // The busiest agent is drawn first, so that it does not bury the others.
  const counts = new Map();
  for (const [, agent] of inTime) counts.set(agent, (counts.get(agent) ?? 0) + 1);
  const fills = inTime.toSorted(([, a], [, b]) => counts.get(b) - counts.get(a));
  const largest = Math.max(...fills.map(([, , quantity]) => Math.abs(quantity)));
  return {
    name: "fills",
    x: fills.map(([tick]) => tick),
    y: fills.map(([, , , price]) => price),
    text: fills.map(([, agent, quantity, price, reason, when]) =>
      `${when}<br>${agent} ${quantity > 0 ? "bought" : "sold"} ${size(Math.abs(quantity))} at ` +
      `${+price.toPrecision(7)}<br>${reason}`),
    hovertemplate: "%{text}<extra></extra>",
    mode: "markers",
    marker: {
      color: fills.map(([, agent]) => colours.get(agent)),
      symbol: fills.map(([, , quantity]) => (quantity > 0 ? "triangle-up" : "triangle-down")),
      size: fills.map(([, , quantity]) => 8 + 4 * Math.sqrt(Math.abs(quantity) / largest)),
      opacity: 1,
      line: { width: 0.5, color: theme("card") },
    },
  };
}

export function drawPrices({ prices, price_times: times, fills, resting }, view, empty) {
  const ticks = prices.map(([tick]) => tick);
  const mid = {
    name: "mid", x: ticks, y: prices.map(([, price]) => price), mode: "lines",
    line: { color: "#c3cde0", width: 1.3 }, hovertemplate: "%{x}<br>mid %{y:,.7~r}<extra></extra>",
  };
  // Resting orders reach from the last price into the future.
  const ahead = (ticks.at(-1) - ticks[0]) / (resting.length ? 20 : 100);
  const orders = resting.map(({ agent, side, price, size: left }) => ({
    name: "resting", x: [ticks.at(-1), ticks.at(-1) + ahead], y: [price, price], mode: "lines",
    line: { color: view.colours.get(agent), width: 2.5 },
    hovertemplate: `${agent}'s resting ${side}: ${size(left)} at %{y:,.7~r}<extra></extra>`,
  }));
  const priced = mid.y.filter((price) => price !== null).length > 1;
  const traces = priced ? [fillMarks(fills, view.colours), mid, ...orders] : [];
  drawOverTime("prices", traces, { ticks, times }, view, { hovermode: "closest", ahead, empty });
}

export function drawCosts({ accounts, cost_colours: colours }) {
  const names = accounts.map((account) => account.name);
  const clipped = (name) => (name.length > LONGEST_LABEL ? `${name.slice(0, LONGEST_LABEL - 1)}…` : name);
  byId("earned").hidden = !accounts.some((account) => account.spread < 0 || account.fees < 0);
  const traces = Object.entries(colours).map(([cost, color]) => ({
    type: "bar", orientation: "h", name: cost, marker: { color, line: { width: 0 } },
    y: names, x: accounts.map((account) => account[cost]),
  }));
  byId("costs").style.minHeight = `${40 + 16 * accounts.length}px`;
  draw("costs", accounts.some((account) => account.fills) ? traces : [], {
    barmode: "relative", bargap: 0.42, hovermode: "y unified", empty: "No fill yet",
    x: { showgrid: true, zeroline: true, hoverformat: ",.2f", rangemode: "tozero", tickangle: 0, nticks: 5 },
    y: { type: "category", autorange: "reversed", showgrid: false, tickvals: names, ticktext: names.map(clipped) },
  });
}

export function drawBudgets({ history, accounts }, view) {
  const spenders = accounts.filter((account) => account.exploration_spent).map(({ name }) => name);
  const spent = history.curves.budget_left?.filter(([agent]) => spenders.includes(agent));
  drawOverTime("budgets", lines(history.ticks, spent, view), history, view, {
    y: { rangemode: "tozero", hoverformat: ",.2f" },
  });
}

export function drawLeverage({ history }, view) {
  drawOverTime("leverage", lines(history.ticks, history.curves.leverage, view), history, view, {
    y: { rangemode: "tozero", hoverformat: ".2f", ticksuffix: "×" },
  });
}

export function drawMarkouts({ markouts: { ticks, curves } }, view) {
  const traces = lines(ticks, curves, view).map((line) => ({ ...line, mode: "lines+markers" }));
  draw("markouts", traces, {
    x: { tickvals: ticks, title: { text: "ticks after the fill", standoff: 4, font: { size: 11 } } },
    y: { rangemode: "tozero", hoverformat: "+.2f", ticksuffix: " bp" },
  });
}

function smoothed(values) {
  return values.map((value, i) => {
    const recent = values.slice(Math.max(0, i + 1 - SMOOTHED_POINTS), i + 1).filter((v) => v !== null);
    return value === null ? null : recent.reduce((total, v) => total + v) / recent.length;
  });
}

export function drawLearning({ learning }, figure, view) {
  const curves = learning.curves[figure]?.map(([agent, values]) => [agent, smoothed(values)]);
  const traces = learning.ticks.length > 1 ? lines(learning.ticks, curves, view) : [];
  drawOverTime("learning", traces, learning, view, {
    y: { hoverformat: ".3g", ...scaleFor(traces.flatMap((trace) => trace.y)) },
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

import * as charts from "./charts.js";
import { follow, heard } from "./desk.js";
import * as tables from "./tables.js";
import { byId, dot, element, fill, money, signed, sum, toneOf, whole, write } from "./text.js";

const FIGURES = {
  loss: "loss", td_error: "TD error", policy_loss: "policy", entropy: "entropy",
  epsilon: "ε", value: "value", kl: "KL",
};
const FEWEST_TICKS = 10;
const NO_PRICES = { prices: [], fills: [], resting: [], markouts: { ticks: [], curves: [] } };
// span is the ticks zoomed into. Without one, prices show their latest ticks, and curves all.
const FIRST_CHOICES = { instrument: 0, agent: "", span: null, figure: null, hidden: [], order: {} };

let chosen = FIRST_CHOICES;
let run, drawn;

const query = () => ({
  instrument: chosen.instrument, agent: chosen.agent || null, start: chosen.span?.[0], stop: chosen.span?.[1],
});

const widths = () => [...document.querySelectorAll(".chart")].map((chart) => chart.clientWidth);

function choose(choices) {
  chosen = { ...chosen, ...choices };
  follow(query, render);
  render();
}

function zoom(low, high) {
  const { first_tick: first, tick: last } = heard.state.desk;
  const length = Math.min(Math.max(Math.round(high - low), FEWEST_TICKS), last - first);
  const start = Math.min(Math.max(Math.round((low + high - length) / 2), first), last - length);
  choose({ span: [start, start + length] });
}

function showStatus() {
  const { state, at, reachable } = heard;
  let { word, tone, notice } = state?.status ?? {};
  const command = `\`tickdesk show ${state?.desk?.folder ?? "RUN"}\``;
  if (!reachable && state?.status.ended) {
    notice = `${notice} The page has lost its server: ${command} opens the whole run again.`;
  } else if (!reachable) {
    [word, tone, notice] = ["No connection", "bad", "Cannot reach the desk, and trying again."];
    if (at) notice += ` These figures are from ${at.toLocaleTimeString()}, and may be out of date.`;
    notice += ` If the desk has ended, ${command} opens its run.`;
  }
  write(byId("status"), word, tone);
  write(byId("notice"), notice, tone);
  byId("notice").hidden = !notice;
  document.body.classList.toggle("stale", !reachable && !state?.status.ended);
  document.title = `${word} · tickdesk`;
}

function showHeader({ desk, accounts, services, status }) {
  const pnl = sum(accounts.map((account) => account.pnl));
  const rate = services.find((service) => service.name === "execution")?.rate;
  const progress = desk.progress === null ? "" : ` · ${Math.floor(100 * desk.progress)}%`;
  write(byId("market"), desk.instrument_count > 1 ? `${desk.name} × ${whole(desk.instrument_count)}` : desk.name);
  write(byId("time"), desk.time ?? "–");
  write(byId("time-title"), desk.daily ? "Market date" : "Market time, UTC");
  write(byId("tick"), whole(desk.tick) + progress);
  write(byId("rate"), heard.reachable && !status.ended && rate !== undefined ? whole(rate) : "–");
  write(byId("costs-paid"), money(sum(accounts.map((a) => a.spread + a.fees + a.impact))));
  write(byId("total"), signed(pnl), toneOf(pnl));
  const since = desk.first_tick ? `, since tick ${whole(desk.first_tick)}` : "";
  write(byId("capital"), `change from ${whole(desk.capital)}, after costs${since}`);
  Object.assign(byId("progress"), { hidden: desk.progress === null, value: desk.progress ?? 0 });
}

function showServices({ services, status }) {
  const order = (a, b) => a.agent - b.agent || a.name.localeCompare(b.name);
  const chips = (heard.reachable && !status.ended ? services : []).toSorted(order).map((service) => [
    service.name, service.tone, service.rate >= 1 ? `${whole(service.rate)}/s` : service.state, service.troubles,
  ]);
  fill(byId("services"), chips, ([name, tone, activity, troubles]) => element(
    "span", "", element("i", tone), name, element("small", "", activity),
    ...troubles.map((trouble) => element("small", "warn", trouble))));
}

function showButtons(id, options, make, pressed, click) {
  fill(byId(id), options, (option) => element("button", "", ...make(option)));
  options.forEach((option, i) => Object.assign(byId(id).children[i] ?? {}, {
    ariaPressed: pressed(option), onclick: () => click(option),
  }));
}

function showMenu(id, options) {
  fill(byId(id), options, ([value, label, disabled = false]) => Object.assign(new Option(label, value), { disabled }));
  if (byId(id).value !== String(chosen[id])) byId(id).value = chosen[id];
  byId(id).hidden = options.length < 2;
}

function showChoices({ desk, accounts, cost_colours: costs }, figures, figure) {
  const { hidden } = chosen;
  const toggled = (name) => (hidden.includes(name) ? hidden.filter((n) => n !== name) : [...hidden, name]);
  showButtons("legend", accounts.map(({ name, colour }) => [name, colour]), ([name, colour]) => [dot(colour), name],
    ([name]) => !hidden.includes(name), ([name]) => choose({ hidden: toggled(name) }));
  showButtons("figures", figures, (key) => [FIGURES[key]], (key) => key === figure, (key) => choose({ figure: key }));
  showMenu("instrument", desk.instruments.map((name, i) => [i, name, !heard.reachable && !heard.instruments.has(i)]));
  showMenu("agent", [["", "All agents"], ...accounts.map(({ name }) => [name, name])]);
  fill(byId("cost-key"), Object.entries(costs), ([cost, colour]) => element("span", "", dot(colour), cost));
  byId("latest").ariaPressed = !chosen.span;
  byId("all").ariaPressed = String(chosen.span) === String([desk.first_tick, desk.tick]);
}

function showRun(state) {
  const figures = Object.keys(FIGURES).filter((key) => state.learning.curves[key]);
  const figure = figures.includes(chosen.figure) ? chosen.figure : figures[0];
  showHeader(state);
  showChoices(state, figures, figure);
  tables.showAccounts(state, chosen.order, choose);

  const { history, halts, learning } = state;
  const { prices, price_times, fills, resting, markouts, left_out } = heard.instruments.get(chosen.instrument) ?? NO_PRICES;
  const wanted = (name) => (chosen.agent ? name === chosen.agent : !chosen.hidden.includes(name));
  const instrument = {
    prices, price_times, markouts,
    fills: fills.filter(([, name]) => wanted(name)), resting: resting.filter(({ agent }) => wanted(agent)),
  };
  const colours = new Map(state.accounts.map(({ name, colour }) => [name, colour]));
  write(byId("left-out"), left_out ?? "", "warn");
  for (const title of document.querySelectorAll(".of")) write(title, state.desk.instruments[chosen.instrument] ?? "", "of");
  tables.showLists(state, instrument, colours);

  // Charts are dear, and a new drawing ends a hover or a drag.
  const picture = JSON.stringify([history, halts, learning, instrument, chosen, state.desk.tick, widths()]);
  if (document.hidden || picture === drawn || document.querySelector(".dragcover")) return;
  drawn = picture;
  const view = { colours, hidden: chosen.hidden, span: chosen.span, zoom };
  charts.drawBudgets(state, view);
  charts.drawLearning(state, figure, view);
  charts.drawLeverage(state, view);
  charts.drawMarkouts(instrument, view);
  charts.drawCosts(state);
  charts.drawEquity(state, view);
  charts.drawPrices(instrument, view, state.desk.no_prices ?? (state.desk.tick ? "No price in these ticks" : "No tick yet"));
}

function render() {
  const { state } = heard;
  showStatus();
  if (state) showServices(state);
  if (!state?.desk) return;
  const earlier = run;
  run = state.desk.run;
  // What was chosen in an earlier run may not exist in this one.
  if (earlier !== undefined && earlier !== run) return choose(FIRST_CHOICES);
  byId("run").hidden = false;
  showRun(state);
}

function move(scale, shift) {
  const ticks = heard.instruments.get(chosen.instrument)?.prices.map(([tick]) => tick) ?? [];
  const [low, high] = chosen.span ?? [ticks[0] ?? heard.state.desk.first_tick, heard.state.desk.tick];
  const [middle, half] = [(low + high) / 2 + shift * (high - low), (scale * (high - low)) / 2];
  zoom(middle - half, middle + half);
}

const CLICKS = {
  latest: () => choose({ span: null }),
  all: () => zoom(0, heard.state.desk.tick),
  earlier: () => move(1, -0.75),
  later: () => move(1, 0.75),
  closer: () => move(0.4, 0),
  wider: () => move(2.5, 0),
};
for (const [id, click] of Object.entries(CLICKS)) byId(id).onclick = click;
byId("instrument").onchange = ({ target }) => choose({ instrument: Number(target.value) });
byId("agent").onchange = ({ target }) => choose({ agent: target.value });
for (const event of ["visibilitychange", "selectionchange"]) document.addEventListener(event, () => heard.at && render());
// A chart's width changes with the window, and when a panel beside it comes or goes.
const resizes = new ResizeObserver(() => requestAnimationFrame(() => heard.at && render()));
for (const chart of document.querySelectorAll(".chart")) resizes.observe(chart);
follow(query, render);

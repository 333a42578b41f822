import * as charts from "./charts.js";

const POLL_MS = 600;
const PATIENCE_MS = 5000;
const FIGURES = {
  loss: "loss", td_error: "TD error", policy_loss: "policy", entropy: "entropy",
  epsilon: "ε", value: "value", kl: "KL",
};
const NO_HISTORY = { ticks: [], curves: {} };
const TONES = {
  silent: "bad", stopped: "faint", finished: "faint", starting: "warn", rehearsing: "warn",
};

const chosen = { instrument: 0, figure: null };
let latest;
const byId = (id) => document.getElementById(id);
const formatter = (digits, more) => new Intl.NumberFormat("en-US", {
  minimumFractionDigits: digits, maximumFractionDigits: digits, ...more,
}).format;
const ROUNDING = 1e-10;
const whole = formatter(0);
// In a currency as large as bitcoin, two decimals would show nothing.
const moneyFormatter = (more) => {
  const [usual, tiny] = [formatter(2, more), formatter(2, { maximumSignificantDigits: 2, ...more })];
  return (amount) => (Math.abs(amount) > ROUNDING && Math.abs(amount) < 0.01 ? tiny : usual)(amount);
};
const money = moneyFormatter();
const signed = moneyFormatter({ signDisplay: "exceptZero" });
const toneOf = (pnl) => (pnl > ROUNDING ? "good" : pnl < -ROUNDING ? "bad" : "");
const sum = (values) => values.reduce((total, value) => total + value, 0);

// Strings are appended as text, so nothing that the desk sends is ever read as markup.
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function show(id, text, className = "") {
  if (byId(id).textContent !== text) byId(id).textContent = text;
  byId(id).className = className;
}

function showStatus(word, tone, notice = "") {
  show("status", word, tone);
  show("notice", notice, tone);
  byId("notice").hidden = !notice;
}

function showStopped() {
  showStatus("Stopped", "bad", "The desk has stopped. These are the last figures heard from it.");
  show("rate", "0");
}

function showProgress({ services, desk }) {
  const execution = services.find((service) => service.name === "execution");
  show("rate", whole(execution?.rate ?? 0));
  if (["stopped", "finished"].includes(execution?.state)) showStopped();
  else if (execution?.state === "silent") {
    showStatus("No signal", "bad", "Execution has gone silent. These are the last figures heard from it.");
  } else if (execution?.rate > 0) showStatus("Live", "good");
  else if (services.some((service) => service.state === "rehearsing")) showStatus("Rehearsing", "warn");
  else showStatus(desk?.tick ? "Waiting for a tick" : "Starting", "warn");
}

function showHeader({ desk, accounts }) {
  const pnl = sum(accounts.map((account) => account.pnl));
  const name = desk.market.split("/").filter(Boolean).pop();
  show("market", `${name} × ${whole(desk.instrument_count)}`);
  show("time", new Date(desk.time_ms).toISOString().slice(0, 19).replace("T", " "));
  show("tick", whole(desk.tick));
  show("costs-paid", money(sum(accounts.map((a) => a.spread + a.fees + a.impact))));
  show("total", signed(pnl), toneOf(pnl));
  show("capital", `change from ${whole(desk.capital)}, after costs, by tick`);
}

function tinted(node, agent) {
  node.style.color = charts.colourOf(agent);
  return node;
}

function budgetCell({ name, budget_left: left, exploration_budget: budget }) {
  if (budget === null) return element("td", "faint", "no limit");
  const level = tinted(element("b", ""), name);
  level.style.width = `${budget ? (100 * left) / budget : 0}%`;
  return element("td", "", element("span", "meter", level), element("span", "", money(left)));
}

function accountRow(account, services) {
  const { name, halt_reason: halt, latency } = account;
  const state = services.find((service) => service.name === name)?.state ?? "–";
  const reasons = Object.entries(account.refused);
  const refused = sum(reasons.map(([, count]) => count));
  const refusals = element("td", refused ? "warn" : "faint", whole(refused));
  refusals.title = reasons.map(([reason, count]) => `${reason}: ${count}`).join("\n");
  return element(
    "tr", "",
    element("td", "", tinted(element("i", ""), name), name),
    halt ? element("td", "bad", `halted: ${halt}`) : element("td", TONES[state] ?? "faint", state),
    element("td", toneOf(account.pnl), signed(account.pnl)),
    element("td", "", signed(account.gross_pnl)),
    ...["spread", "fees", "impact", "drawdown"].map((key) => element("td", "", money(account[key]))),
    ...["exposure", "fills"].map((key) => element("td", "", whole(account[key]))),
    refusals,
    element("td", "", latency === null ? "–" : `${(latency * 1000).toFixed(1)} ms`),
    budgetCell(account),
  );
}

function serviceChip(service) {
  const troubles = ["gaps", "reconnects", "errors"]
    .filter((key) => service[key])
    .map((key) => element("small", "warn", `${key} ${whole(service[key])}`));
  const activity = service.rate >= 1 ? `${whole(service.rate)}/s` : service.state;
  const light = element("i", TONES[service.state] ?? "good");
  return element("span", "", light, service.name, element("small", "", activity), ...troubles);
}

// Buttons are replaced only when they change, so that a click or the focus is never lost.
function showTabs(id, key, options, current) {
  const nav = byId(id);
  if (nav.dataset.options !== JSON.stringify(options)) {
    nav.dataset.options = JSON.stringify(options);
    nav.replaceChildren(...options.map(([value, label]) =>
      Object.assign(element("button", "", label), { onclick: () => (chosen[key] = value) })));
  }
  options.forEach(([value], i) => nav.children[i].setAttribute("aria-pressed", value === current));
}

function render(state) {
  const { services, desk, accounts = [], history = NO_HISTORY, prices = [], fills = [] } = state;
  showProgress(state);
  if (desk) showHeader(state);
  byId("accounts").replaceChildren(...accounts.map((account) => accountRow(account, services)));
  services.sort((a, b) => a.agent - b.agent || a.name.localeCompare(b.name));
  byId("services").replaceChildren(...services.map(serviceChip));

  const figures = Object.entries(FIGURES).filter(([key]) => history.curves[key]);
  const figure = chosen.figure ?? figures[0]?.[0];
  showTabs("figures", "figure", figures, figure);
  showTabs("instruments", "instrument", [...(desk?.instruments ?? []).entries()], chosen.instrument);
  show("sampled", prices.at(-1)?.[0] - prices[0]?.[0] >= prices.length ? "sampled" : "");
  charts.drawEquity(history);
  charts.drawPrices(prices, fills);
  charts.drawCosts(accounts);
  charts.drawBudgets(history, accounts);
  charts.drawLearning(history, figure);
}

async function poll() {
  let state;
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    state = await (await fetch(`state?instrument=${chosen.instrument}`, { signal })).json();
  } catch {
    if (latest) render({ ...latest, services: [] });
    latest = null;
    showStopped();
  }
  // A hidden tab gets no frames, and so asks for nothing.
  setTimeout(() => requestAnimationFrame(poll), state ? POLL_MS : 3 * POLL_MS);
  if (state) render((latest = state));
}

poll();

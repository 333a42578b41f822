import {
  byId, dot, element, fill, isSelected, money, percent, price, signed, size, sum, toneOf, whole, write,
} from "./text.js";

const LISTED_FILLS = 100;
const usual = () => true;
const portfolio = (accounts, desk) => desk.follows_equity;
const anyHas = (...keys) => (accounts) => accounts.some((account) => keys.some((key) => account[key]));
const makers = anyHas("maker_fills", "resting_orders");
const liquidation = anyHas("parent_orders");
const column = (key, title, format, shown = usual, tone = () => "") => ({ key, title, format, shown, tone });

const COLUMNS = [
  column("name", "Agent", String),
  column("pnl", "P&L", signed, usual, (account) => toneOf(account.pnl)),
  column("state", "State", String, usual, (account) => account.tone),
  column("implementation_shortfall", "Shortfall an order", money, liquidation),
  column("parent_orders", "Parent orders", whole, liquidation),
  column("equity", "Equity", money, portfolio),
  column("return", "Return", percent, portfolio),
  column("gross_pnl", "Gross P&L", signed),
  column("carry", "Carry", signed, anyHas("carry")),
  column("spread", "Spread", money),
  column("fees", "Fees", money),
  column("impact", "Impact", money),
  column("drawdown", "Drawdown now", money),
  column("exposure", "Exposure", whole),
  column("leverage", "Leverage", (value) => `${value.toFixed(2)}×`, portfolio),
  column("fills", "Fills", whole),
  column("maker_fills", "Maker fills", whole, makers),
  column("markout_bps", "Markout", (value) => `${signed(value)} bp`, makers),
  column("resting_orders", "Resting", whole, makers),
  column("refusals", "Refused", whole, anyHas("refusals"), (account) => (account.refusals ? "warn" : "faint")),
  column("latency", "Tick to order", (value) => `${(value * 1000).toFixed(1)} ms`, anyHas("latency")),
  column("budget_left", "Budget left", money, anyHas("exploration_budget")),
];

// A blank sorts last either way.
function sorted(accounts, { key, descending }) {
  const compare = (a, b) => (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
  return accounts.toSorted(({ [key]: a = null }, { [key]: b = null }) =>
    (a === null || b === null ? (a === null) - (b === null) : compare(a, b) * (descending ? -1 : 1)));
}

function showHeadings(columns, order, choose) {
  fill(byId("headings"), columns, ({ title }) => element("th", "", element("button", "", title)));
  [...byId("headings").children].forEach((heading, i) => {
    const key = columns[i]?.key;
    const current = key === order.key;
    heading.ariaSort = current ? (order.descending ? "descending" : "ascending") : null;
    const descending = current ? !order.descending : !["name", "state"].includes(key);
    heading.onclick = () => choose({ order: { key, descending } });
  });
}

function showRow(row, account, columns) {
  fill(row, columns, ({ key }) => element("td", key, element("span")));
  row.style.setProperty("--colour", account.colour);
  row.style.setProperty("--left", account.budget_left / account.exploration_budget || 0);
  for (const { key, format, tone } of columns) {
    const [cell, value = null] = [row.querySelector(`.${key} span`), account[key]];
    if (cell) write(cell, value === null ? "–" : format(value), tone(account));
  }
}

// Rows are kept and their text changed, so that a selection outlasts a refresh.
export function showAccounts({ accounts, desk }, order, choose) {
  const body = byId("accounts");
  const figures = accounts.map((account) => ({ ...account, refusals: sum(Object.values(account.refused)) }));
  const columns = COLUMNS.filter(({ shown }) => shown(figures, desk));
  showHeadings(columns, order, choose);
  const known = new Map([...body.rows].map((row) => [row.dataset.name, row]));
  const rows = sorted(figures, order).map((account) => {
    const row = known.get(account.name) ?? element("tr");
    row.dataset.name = account.name;
    showRow(row, account, columns);
    return row;
  });
  const moved = rows.length !== known.size || rows.some((row, i) => row !== body.rows[i]);
  if (moved && !isSelected(body)) body.replaceChildren(...rows);
  const notes = accounts.flatMap(({ colour, notes }) => notes.map((note) => [colour, note]));
  fill(byId("notes"), notes, ([colour, note]) => element("li", "", dot(colour), note));
}

// A list stays though it be empty for a moment, so that the page does not jump.
function showList(id, shown, rows) {
  byId(id).closest("section").hidden = !shown;
  fill(byId(id), rows, ([colour, name, ...cells]) => element(
    "tr", "", element("td", "", dot(colour), name), ...cells.map((cell) => element("td", "", cell))));
}

export function showLists({ accounts, desk }, { fills, resting }, colours) {
  const latest = fills.slice(-LISTED_FILLS).reverse().map(([, agent, quantity, at, reason, when]) => [
    colours.get(agent), agent, when, quantity > 0 ? "bought" : "sold", size(Math.abs(quantity)), price(at), reason,
  ]);
  const orders = resting.toSorted((a, b) => b.price - a.price).map((order) => [
    colours.get(order.agent), order.agent, order.side, price(order.price), size(order.size),
    order.ahead === null ? "unknown" : size(order.ahead),
  ]);
  showList("fills", !desk.no_prices && anyHas("fills")(accounts), latest);
  showList("resting", !desk.no_prices && makers(accounts), orders);
}

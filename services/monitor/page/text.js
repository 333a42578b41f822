// Numbers as text, and text into the page. Nothing that the desk sends is ever read as markup.

const ROUNDING = 1e-10;
const formatter = (digits, more) => new Intl.NumberFormat("en-US", {
  minimumFractionDigits: digits, maximumFractionDigits: digits, ...more,
}).format;
const SIGNED = { signDisplay: "exceptZero" };
// In a currency as large as bitcoin, two decimals would show nothing.
const moneyFormatter = (more) => {
  const [usual, tiny] = [formatter(2, more), formatter(2, { maximumSignificantDigits: 2, ...more })];
  return (amount) => (Math.abs(amount) > ROUNDING && Math.abs(amount) < 0.01 ? tiny : usual)(amount);
};

export const whole = formatter(0);
export const money = moneyFormatter();
export const signed = moneyFormatter(SIGNED);
export const percent = formatter(2, { style: "percent", ...SIGNED });
export const price = formatter(0, { minimumSignificantDigits: 7, maximumSignificantDigits: 7 });
export const size = formatter(0, { maximumSignificantDigits: 4 });
export const toneOf = (pnl) => (pnl > ROUNDING ? "good" : pnl < -ROUNDING ? "bad" : "");
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const byId = (id) => document.getElementById(id);

export function element(tag, className = "", ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

export const isSelected = (node) =>
  !getSelection().isCollapsed && getSelection().containsNode(node, true);

// Selected text holds still, so that it can be copied.
export function write(node, text, className = "") {
  // The desk's state is never held back.
  if (isSelected(node) && !node.role) return;
  if (node.textContent !== text) node.textContent = text;
  node.className = className;
}

// Children are made anew only when their content changes, so that no click or focus is lost.
export function fill(parent, items, make) {
  const content = JSON.stringify(items);
  if (parent.content === content || isSelected(parent)) return;
  parent.content = content;
  parent.replaceChildren(...items.map(make));
}

export function dot(colour) {
  const node = element("i");
  node.style.color = colour;
  return node;
}

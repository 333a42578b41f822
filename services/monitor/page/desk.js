// Asks the monitor for the desk's state, again and again.
//
// The monitor holds each answer back a moment, so the page needs no timer of its own. A background
// tab's timers may wait a minute, and it would miss the end of the run.

const PATIENCE_MS = 5000;
const RETRY_MS = 1500;
// When the desk ends, this many instruments are fetched while the monitor is still there.
const KEPT_INSTRUMENTS = 50;

// instruments holds the prices and fills last heard of each, for when the monitor has gone.
export const heard = { state: null, at: null, reachable: true, instruments: new Map() };
let request;

async function ask(path, query, signal) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  const response = await fetch(`${path}?${new URLSearchParams(given)}`, { signal });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function keepInstruments({ instruments }) {
  [...instruments.keys()].slice(0, KEPT_INSTRUMENTS).forEach((instrument) =>
    ask("instrument", { instrument }).then((view) => heard.instruments.set(instrument, view), () => {}));
}

// Call it again when the query has changed: the answer then comes at once.
export async function follow(query, show, wait = null) {
  request?.abort();
  const own = (request = new AbortController());
  const signal = AbortSignal.any([own.signal, AbortSignal.timeout(PATIENCE_MS)]);
  const state = await ask("state", { ...query(), wait }, signal).catch(() => null);
  if (own !== request) return;
  const before = heard.state;
  heard.reachable = state !== null;
  // A monitor that has just started knows of no desk, and must not wipe the last one's figures.
  if (state?.desk || (state && !before?.desk)) Object.assign(heard, { state, at: new Date() });
  else if (state) heard.state = { ...before, status: state.status, services: state.services };
  if (state?.desk) {
    if (state.desk.run !== before?.desk?.run) heard.instruments.clear();
    heard.instruments.set(state.instrument, state);
    if (state.status.ended && !before?.status.ended && !state.desk.stored) keepInstruments(state.desk);
  }
  if (state) follow(query, show, 1);
  else setTimeout(() => own === request && follow(query, show), RETRY_MS);
  show();
}

// The copy that survives a reload. It is in sessionStorage, so it belongs to this tab alone.

import { isAnswer } from "./api.js";

// One host may have several servers behind it, each under its own path.
const TYPED = `glhg:${location.pathname}:typed`;
const EXCHANGES = `glhg:${location.pathname}:exchanges`;
const unsaved = new Set();

function read(name) {
  try {
    return JSON.parse(sessionStorage.getItem(name));
  } catch {
    return null;
  }
}

/** Says whether it worked. The old value goes first, so that a failure leaves no stale copy to come back. */
function write(name, value) {
  unsaved.delete(name);
  try {
    sessionStorage.removeItem(name);
    if (value) sessionStorage.setItem(name, JSON.stringify(value));
  } catch {
    if (value) unsaved.add(name);
  }
  return !unsaved.has(name);
}

const asText = (value) => (typeof value === "string" ? value : "");
const isExchange = (value) => typeof value?.message === "string" && isAnswer(value);
const withoutReasons = ({ glhg: { crisis, pointer }, ...texts }) => ({ ...texts, glhg: { crisis, pointer } });

export function load() {
  const [typed, exchanges] = [read(TYPED), read(EXCHANGES)];
  return {
    situation: asText(typed?.situation),
    draft: asText(typed?.draft),
    unanswered: asText(typed?.unanswered),
    exchanges: Array.isArray(exchanges) ? exchanges.filter(isExchange) : [],
  };
}

/** Apart from the exchanges, because it is written at every keystroke. */
export function saveTyped(typed) {
  write(TYPED, Object.values(typed).some(Boolean) ? typed : null);
}

/** Reasons are most of the bulk, so they give way when the storage is full. */
export function saveExchanges(exchanges) {
  if (!write(EXCHANGES, exchanges.length ? exchanges : null)) write(EXCHANGES, exchanges.map(withoutReasons));
}

export const allSaved = () => unsaved.size === 0;

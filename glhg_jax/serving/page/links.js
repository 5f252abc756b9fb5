// Links for the phone numbers and addresses in the server's fixed text. Nobody else's text may pass through here.

import { element } from "./dom.js";

const pattern = (flags, ...parts) => new RegExp(parts.join("|"), flags);
const { raw } = String;

// Opening hours and amounts, which often stand right beside a number: "116 123 24 hours a day".
const QUANTITY = pattern(
  "giu",
  raw`\b24[/x-]7(?:[/x-]365)?\b`,
  raw`\b(?:\d\d?|365)[ -]?(?:h|hrs?|hours?|days|minutes|years|[ap]\.?m)\b`,
  raw`(?:^|[^\d.])\d\d?[:.]\d\d(?!\.?\d)`,
  raw`(?:^|[\s(])\d\d?[-–]\d\d?(?![-– ]?\d)`,
  raw`\d+%|\d,000\b|[$£€]\d+`,
);

const DOMAIN = raw`(?:[\p{Script=Latin}\d-]+\.)+(?:[a-z]{2,}|[A-Z]{2,})\b`;
const REST_OF_URL = raw`[^\s<>"]*[\p{L}\d/=]`;
const GAP = raw`[ \u00a0\u202f.\u2010-\u2013-]`;
const DIALLING_CODES = raw`(?:\+\d{1,3}${GAP}?|1${GAP}?(?=\())?(?:\(\d{1,5}\)${GAP}?)?`;
const LINKABLE = pattern(
  "gu",
  raw`(?<url>https?://${REST_OF_URL})`,
  raw`(?<email>[\w.+-]+@${DOMAIN})`,
  raw`(?<domain>${DOMAIN}(?::\d+)?(?:/(?:${REST_OF_URL})?)?)`,
  raw`(?<phone>${DIALLING_CODES}\d+(?:${GAP}\d+)*)`,
);

function phoneAddress(number, before, after) {
  const digits = number.replace(/^(\+.*)\(0\)/, "$1").replace(/[^\d+]/g, "");
  // The digits of "1-800-273-TALK" alone would dial a wrong number.
  const partOfWord = /[a-z]$/i.test(before) || /^(?:[A-Za-z]|-[A-Z]{2})/.test(after);
  if (digits.length < 3 || partOfWord) return null;
  // A line given as "text HOME to 741741" takes no calls.
  return /\btext \S+ to $/i.test(before) ? `sms:${digits}` : `tel:${digits}`;
}

function link(text, start, end, kinds) {
  const label = text.slice(start, end);
  if (kinds.email) return element("a", { href: `mailto:${label}` }, label);
  if (kinds.phone) {
    const href = phoneAddress(label, text.slice(0, start), text.slice(end));
    return href ? element("a", { href, className: "phone", dir: "ltr" }, label) : label;
  }
  return element("a", { href: kinds.url ? label : `https://${label}`, target: "_blank", rel: "noreferrer" }, label);
}

/** The text as a list of strings and links. */
export function withLinks(text) {
  const masked = text.replace(QUANTITY, (quantity) => quantity.replace(/\d/g, "x"));
  const parts = [];
  let done = 0;
  for (const { 0: found, index, groups } of masked.matchAll(LINKABLE)) {
    // Masking can leave something shaped like a domain, as it does of "9.00".
    if (groups.domain && !/\.\p{L}/u.test(text.slice(index, index + found.length))) continue;
    parts.push(text.slice(done, index), link(text, index, index + found.length, groups));
    done = index + found.length;
  }
  return [...parts, text.slice(done)];
}

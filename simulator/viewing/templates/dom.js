"use strict";
// Building elements, and writing figures. Transcript text reaches a page only as text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

// Text from a transcript, whose direction must not spread to what stands beside it.
const isolated = (text, className = "") => element("bdi", { className }, text);

const NUMBERS = new Intl.NumberFormat("en");
const SHORT_NUMBERS = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const count = (number) => NUMBERS.format(number);
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const tokens = (number) => SHORT_NUMBERS.format(number).replace("K", "k");
const dollars = (usd, digits = 4) => (usd === null ? "unpriced" : `$${usd.toFixed(digits)}`);
const percent = (share, digits = 0) => (share === null ? "-" : `${(100 * share).toFixed(digits)}%`);
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);

// The part of the address after `#` holds the reader's place.
const place = {
  read: () => new URLSearchParams(location.hash.slice(1)),
  write(values, { isStop = false } = {}) {
    const hash = `#${new URLSearchParams(Object.entries(values).filter(([, value]) => value || value === 0))}`;
    if (hash !== (location.hash || "#")) history[isStop ? "pushState" : "replaceState"](null, "", hash);
  },
};

// What a request carries. An exchange is { message, content, glhg }: what was said, and the server's answer to it.

const MAX_BYTES = 240 * 1024; // The server takes 256 KiB.
const OPENING_KEPT = 3;
const NEWEST_KEPT = 2;

const bytes = (value) => new TextEncoder().encode(JSON.stringify(value)).length;

// The server recognises its fixed messages by their text, so `content` goes back exactly as it came.
const asMessages = ({ message, content }) => [
  { role: "user", content: message },
  { role: "assistant", content },
];

/** Leaves out the oldest exchanges of the middle until `room` bytes hold the rest, or none can be spared. */
function trimmed(exchanges, room) {
  const sizes = exchanges.map((exchange) => bytes(asMessages(exchange)));
  let excess = sizes.reduce((sum, size) => sum + size, 0) - room;
  return exchanges.filter((exchange, index) => {
    const inMiddle = index >= OPENING_KEPT && index < exchanges.length - NEWEST_KEPT;
    // The server keeps nothing, so it knows of an earlier sign of danger only from the request.
    if (excess <= 0 || !inMiddle || exchange.glhg.crisis) return true;
    excess -= sizes[index];
    return false;
  });
}

/** The new message is never cut or refused: the server looks for danger in it before it looks at its size. */
export function messagesToSend(situation, exchanges, message) {
  const first = situation.trim() ? [{ role: "system", content: situation }] : [];
  const last = { role: "user", content: message };
  return [...first, ...trimmed(exchanges, MAX_BYTES - bytes([...first, last])).flatMap(asMessages), last];
}

// One request to the server, and plain words for each way that it can fail.

const TIMEOUT_SECONDS = 60;

/** The remedy is "retry", "key", or "edit" where the same request would only fail again. */
export class Failure extends Error {
  constructor(message, remedy = "retry") {
    super(message);
    this.remedy = remedy;
  }
}

export const isAnswer = ({ content, glhg }) =>
  typeof content === "string" && glhg instanceof Object && typeof (glhg.pointer ?? "") === "string";

function headers(key) {
  const authorization = key ? { Authorization: `Bearer ${key}` } : {};
  try {
    return new Headers({ "Content-Type": "application/json", ...authorization });
  } catch {
    throw new Failure("That API key has characters that a key cannot have.", "key");
  }
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

/** `reason` is the server's own message. A proxy's error page has none. */
function refusal(status, reason, key) {
  if (status === 401) return new Failure(key ? "That API key was refused." : "This server needs an API key.", "key");
  if (status === 413) return new Failure("That is too long for the server. Shorten it, or choose New.", "edit");
  if (status === 429) return new Failure("The server is busy. Try again in a moment.");
  if (typeof reason !== "string") return new Failure(`The server is not available right now (error ${status}).`);
  const sentence = reason.replace(/[.!?]?$/, (stop) => stop || ".");
  if (status < 500) return new Failure(`The server refused this: ${sentence}`, "edit");
  return new Failure(`Something went wrong: ${sentence}`);
}

async function post(messages, key, signal) {
  const request = { method: "POST", headers: headers(key), body: JSON.stringify({ messages }), signal };
  try {
    const response = await fetch("v1/chat/completions", request);
    return { response, body: parsed(await response.text()) };
  } catch {
    if (signal.reason instanceof Failure) throw signal.reason;
    if (signal.aborted) throw new Failure("Cancelled.");
    throw new Failure("The server cannot be reached. It may have stopped, or you may be offline.");
  }
}

/** Gives { content, glhg } or throws a Failure. Aborting `controller` cancels the request. */
export async function ask(messages, key, controller) {
  const giveUp = () => controller.abort(new Failure(`The server did not answer within ${TIMEOUT_SECONDS} seconds.`));
  const timer = setTimeout(giveUp, 1000 * TIMEOUT_SECONDS);
  const { response, body } = await post(messages, key, controller.signal).finally(() => clearTimeout(timer));
  if (!response.ok) throw refusal(response.status, body?.error?.message, key);
  const answer = { content: body?.choices?.[0]?.message?.content, glhg: body?.glhg };
  if (!isAnswer(answer)) throw new Failure("What came back was not a reply. The network may want you to sign in.");
  return answer;
}

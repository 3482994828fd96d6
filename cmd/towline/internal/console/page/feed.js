// The stream of updates from the daemon. An update has the members of the Go type of that name, and
// leaves out what has not changed. While none comes, one is made up whose "lost" says why: the daemon
// has "stopped", or is "silent" although it holds the connection.

// The daemon sends something every two seconds.
const silenceLimit = 6000;
const retryAfter = 1000;

const listeners = [];
// last is the number of the latest event, once the page has had an update.
let last, silence;

export const onUpdate = (listener) => listeners.push(listener);

function publish(update) {
  for (const listener of listeners) {
    // One view's fault must not freeze the others.
    try {
      listener(update);
    } catch (error) {
      reportError(error);
    }
  }
}

function expectUpdate() {
  clearTimeout(silence);
  silence = setTimeout(() => publish({ lost: "silent" }), silenceLimit);
}

export function connect() {
  const address = new URL(last === undefined ? "api/feed" : `api/feed?after=${last}`, location);
  address.protocol = "ws:";
  const socket = new WebSocket(address);
  if (last === undefined) expectUpdate();
  socket.onmessage = (message) => {
    const update = JSON.parse(message.data);
    last = update.last ?? 0;
    expectUpdate();
    publish(update);
  };
  socket.onclose = () => {
    clearTimeout(silence);
    publish({ lost: "stopped", approvals: [] });
    setTimeout(connect, retryAfter);
  };
}

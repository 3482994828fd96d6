// The stream of updates from the daemon. An update has the members of the Go type of that name,
// and leaves out what has not changed. One with "lost" says that the daemon no longer answers.

const listeners = [];

export const onUpdate = (listener) => listeners.push(listener);

const publish = (update) => listeners.forEach((listener) => listener(update));

export function connect() {
  const feed = new EventSource("api/feed");
  feed.onmessage = (message) => publish(JSON.parse(message.data));
  feed.onerror = () => publish({ lost: true, approvals: [] });
}

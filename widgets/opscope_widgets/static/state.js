// A widget's traits as its page sees them. ordered.py is the other half.

// An answer can be lost with a connection, so what waits for one is sent after this long anyway.
const LONGEST_WAIT_MS = 1000;
const isSame = (one, other) => one === other || JSON.stringify(one) === JSON.stringify(other);

/** If a redraw hides the focused control, the focus stays in its widget. The next key would else be a notebook's shortcut. */
function keepingFocus(redraw) {
  const focused = document.activeElement;
  const root = focused?.closest(".os-root");
  redraw();
  if (root && (focused.disabled || !focused.getClientRects().length)) root.focus({ preventScroll: true });
}

/** What the user has set holds on the page at once, and until the kernel has answered. Listeners go with the view. */
function connect(model) {
  const [removals, watchers, unanswered] = [[], [], []];
  let [timer, isLost] = [undefined, false];

  function get(name) {
    const asked = unanswered.findLast(({ changes }) => changes && name in changes);
    return asked ? asked.changes[name] : model.get(name);
  }

  function tell(names) {
    for (const [watched, listener] of watchers) if (names.some((name) => watched.includes(name))) listener();
  }

  function sendWaiting() {
    timer = clearTimeout(timer);
    for (const message of unanswered.filter(({ id }) => !id)) model.send(Object.assign(message, { id: String(Math.random()) }));
  }

  /** While an answer is due, only the last of several values for the same traits is kept. */
  function enqueue(message) {
    if (isLost) return;
    const last = unanswered.at(-1);
    if (last?.changes && !last.id && isSame(Object.keys(last.changes), Object.keys(message.changes ?? {}))) unanswered.pop();
    if (unanswered.push(message) === 1) sendWaiting();
    else timer ??= setTimeout(sendWaiting, LONGEST_WAIT_MS);
    tell(["answers"]);
  }

  function on(event, listener) {
    model.on(event, listener);
    removals.push(() => model.off(event, listener));
  }

  on("comm_live_update", () => ((isLost = true), clearTimeout(timer)));
  on("change:_answered", () => {
    const answered = unanswered.splice(0, unanswered.findIndex(({ id }) => id === model.get("_answered")) + 1);
    if (!answered.length) return;
    sendWaiting();
    const changes = Object.assign({}, ...answered.map((message) => message.changes));
    tell([...Object.keys(changes).filter((name) => !isSame(changes[name], get(name))), "answers"]);
  });

  return {
    get,
    on,
    set(changes) {
      const changed = Object.keys(changes).filter((name) => !isSame(changes[name], get(name)));
      enqueue({ do: "set", changes });
      tell(changed);
    },
    ask: (action, details) => enqueue({ do: action, ...details }),
    /** Whether the kernel has yet to answer. To hear when that changes, watch "answers". */
    isWaiting: () => unanswered.length > 0,
    watch(names, listener) {
      const redraw = () => keepingFocus(listener);
      watchers.push([names.split(" "), redraw]);
      for (const name of names.split(" ")) on(`change:${name}`, redraw);
      listener();
    },
    onClose: (removal) => removals.push(removal),
    close: () => removals.forEach((removal) => removal()),
  };
}

// A widget's outer element.

const SILENCE_MS = 8000;

/** A restart is announced. A kernel that was shut down only stops answering, as does a busy one. */
function silenceNote(state, root) {
  const note = h("p.silence", { "aria-live": "assertive" });
  let timer;
  const say = (text) => root.classList.contains("os-disconnected") || fill(note, text);
  state.watch("answers", () => {
    root.setAttribute("aria-busy", String(state.isWaiting()));
    if (state.isWaiting()) timer ??= setTimeout(say, SILENCE_MS, "The kernel has not answered. It is busy, or it has stopped.");
    else (timer = clearTimeout(timer)), say("");
  });
  state.on("comm_live_update", () => {
    say("This widget has lost its kernel, and shows its last state. Run the cell again to use it.");
    root.classList.add("os-disconnected");
  });
  return note;
}

function followTheme(state, root, onChange) {
  const follow = () => {
    const { jpThemeLight, vscodeThemeKind } = document.body.dataset;
    const dark = jpThemeLight === "false" || /dark/.test(vscodeThemeKind ?? document.documentElement.getAttribute("theme"));
    const theme = dark ? "dark" : "light";
    if (root.dataset.theme === theme) return;
    // JupyterLab announces a theme a moment before its colours apply.
    if (root.dataset.theme) [0, 200, 1000].forEach((delay) => setTimeout(onChange, delay));
    root.dataset.theme = theme;
  };
  const observer = new MutationObserver(follow);
  observer.observe(document.body, { attributes: true });
  state.onClose(() => observer.disconnect());
  follow();
}

/** It keeps JupyterLab's shortcuts and MathJax out, and follows the theme and the kernel. */
function themedRoot(kind, state, children, onTheme = () => {}) {
  // JupyterLab matches its shortcuts against the focused element itself, so "dd" on a menu would delete the cell.
  const onfocusin = ({ target }) => target.setAttribute("data-lm-suppress-shortcuts", "true");
  const root = h(`.root.${kind}`, { tabindex: -1, onfocusin });
  root.classList.add("tex2jax_ignore", "mathjax_ignore");
  followTheme(state, root, onTheme);
  return fill(root, silenceNote(state, root), children);
}

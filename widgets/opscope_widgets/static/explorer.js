// The Explorer: controls, the verdict, the heatmap and the tabs.

function verdictLine(state) {
  const words = h(".words", { role: "status" });
  state.watch("_verdict _problem", () => {
    const { verdict, cause, figures, title } = state.get("_verdict");
    const glyph = { accurate: "✓", permitted: "!", wrong: "✕" }[verdict];
    fill(words, verdict && [state.get("_problem").message && h("span.muted", "Last result:"), h(`span.badge.${verdict}`, `${glyph} ${verdict}`), cause && h("b", `${causeName(cause)}.`), h("span", figures)]);
    words.title = title ?? "";
  });
  return h(".verdict", words, !state.get("_speed_leads") && progressLine(state));
}

function progressLine(state) {
  const [label, bar] = [h("span.muted"), h("progress", { max: 1 })];
  const progress = h(".progress", label, bar, h("button", { onclick: () => state.ask("cancel") }, "Cancel"));
  state.watch("_progress", () => {
    const { stage, fraction } = state.get("_progress");
    progress.hidden = !stage;
    fill(label, stage);
    if (fraction) bar.value = fraction;
    else bar.removeAttribute("value");
  });
  return progress;
}

function render({ model, el }) {
  const state = connect(model);
  const root = themedRoot("explorer", state, [], () => (maps.redraw(), graph.redraw()));
  const maps = stage(state, () => root.dataset.theme);
  const graph = graphPanel(state, () => root.dataset.theme);
  state.watch("_options", () => root.classList.toggle("os-expression", state.get("_options").isExpression));
  state.watch("tab", () => (root.dataset.tab = state.get("tab")));
  const leading = state.get("_speed_leads") && speedPanel(state);
  root.classList.toggle("os-profiler", Boolean(leading));
  root.append(...flattened([controls(state), leading, verdictLine(state), h(".body", maps.node, panels(state, graph.node))]));
  el.style.containerType = "inline-size";
  el.append(root);
  return state.close;
}

export default { render };

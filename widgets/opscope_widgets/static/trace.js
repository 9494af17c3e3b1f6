// A model's trace: point at an op, or walk to it with the keys, and open it.

function render({ model, el }) {
  const state = connect(model);
  const { lines, figure, box, faults, ops } = state.get("contents");
  const [left, bottom, right, top] = box;
  const percent = (share) => `${100 * share}%`;
  const [pointer, opened] = [h(".pointer"), h(".pointer.opened")];
  const [about, problem] = [h(".op", { role: "status" }), h("p.bad", { role: "alert" })];
  let pointed = 0;

  const place = (line, number) => (line.style.left = percent((number + 0.5) / ops.length));
  function point(number) {
    pointed = Math.max(0, Math.min(ops.length - 1, number));
    const { module, op, verdict, cause, reason, facts } = ops[pointed];
    const badge = faults.includes(pointed) ? h("span.badge.wrong", verdict === "wrong" ? verdict : cause) : h(`span.badge.${verdict}`, verdict);
    fill(about, h("p", badge, ` Op ${pointed}: `, h("b", op), module && ` in ${module}`), h("p.muted", { title: reason }, facts, reason && `. ${reason}`));
    place(pointer, pointed);
    area.setAttribute("aria-valuenow", pointed);
  }
  const open = (number) => (point(number), state.set({ selected: pointed }));
  const rest = () => point(state.get("selected") ?? faults[0] ?? pointed);

  /** Ops may be narrower than a pixel, so one at fault draws the pointer to it. */
  function under(event) {
    const { x, width } = area.getBoundingClientRect();
    const at = ((event.clientX - x) / width) * ops.length - 0.5;
    const near = faults.filter((number) => Math.abs(number - at) < (5 * ops.length) / width);
    return near.sort((a, b) => Math.abs(a - at) - Math.abs(b - at))[0] ?? Math.round(at);
  }
  function onkeydown(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1, PageUp: -20, PageDown: 20, Home: -ops.length, End: ops.length }[event.key];
    if (step) point(pointed + step);
    else if (event.key === "Enter") open(pointed);
    else return;
    event.preventDefault();
  }
  const area = h(".area", {
    tabindex: 0, role: "slider", "aria-label": "The ops in order", "aria-valuemin": 0, "aria-valuemax": ops.length - 1,
    style: `inset:${percent(1 - top)} ${percent(1 - right)} ${percent(bottom)} ${percent(left)}`,
    onpointermove: (event) => point(under(event)), onpointerleave: rest, onclick: (event) => open(under(event)), onkeydown,
  }, pointer, opened);

  const nextFault = () => open(faults.find((number) => number > (state.get("selected") ?? -1)) ?? faults[0]);
  const head = h("header", h("div", h("h4", lines[0]), lines.slice(1).map((line) => h("p", line))), faults.length > 1 && h("button", { onclick: nextFault }, "Next fault"));
  state.watch("selected", () => {
    opened.hidden = state.get("selected") == null;
    place(opened, state.get("selected"));
    rest();
  });
  state.watch("problem", () => fill(problem, state.get("problem")));
  const plot = h(".depth", kernelFigure(figure, "Each op's largest value, and its drift"), area);
  el.append(themedRoot("trace", state, [head, plot, about, h("p.muted", "Click an op to see its heatmap, or use the arrow keys and Enter."), problem]));
  return state.close;
}

export default { render };

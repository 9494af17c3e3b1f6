// The Speed tab, which is also the top of the RouteProfiler.

const swatch = (colour) => h("i.swatch", { style: `background:${colour}` });

function speedTable({ routes, others, colours }, handles, open) {
  const name = (route) => h("button.link", { "data-key": `speed ${route}`, onclick: (event) => (event.stopPropagation(), open(route)) }, route);
  const reason = (text) => h(".reason.muted", { title: text }, text);
  const timed = (route) => {
    const [low, middle, high] = route.at.map((at) => `${100 * at}%`);
    const bar = h(
      "svg.spread",
      h("line.grid", { x1: 0, x2: "100%", y1: 7, y2: 7 }),
      h("line.whisker", { x1: low, x2: high, y1: 7, y2: 7 }),
      h(route.verdict === "wrong" ? "circle.hollow" : "circle", { cx: middle, cy: 7, r: 4.2 }),
    );
    const tags = [route.chosen && h("span.tag", "auto"), route.pitfall && h("span.tag.bad", "pitfall"), route.clock === "wall" && routes.some((one) => one.clock !== "wall") && h("span.tag.muted", "wall clock")];
    return h(
      "tr.timed",
      { ...handles(route), "data-key": route.route },
      h("td", h(".named", swatch(colours[route.route]), name(route.route), tags, reason(route.reason))),
      h("td", { title: route.spread }, bar),
      h("td.figure", { title: route.spread }, route.time),
      h(route.tie && route.verdict !== "wrong" ? "td.figure.good" : "td.figure", route.relative),
      h("td.figure.muted", route.predicted),
      h("td.figure", route.rate),
      h("td.figure", route.share),
      h("td.figure", route.verdict !== "accurate" && h(`span.badge.${route.verdict}`, route.verdict), " ", route.ulp),
    );
  };
  const untimed = ({ route, eligible, pitfall, reason: why }) =>
    h(".named", eligible ? name(route) : h("b.muted", route), eligible && pitfall && h("span.tag.bad", "pitfall"), reason(why));
  const refused = others.filter((one) => !one.eligible).length;
  const tally = [refused && `${refused} ${refused === 1 ? "does" : "do"} not apply`, others.length > refused && `${others.length - refused} wrong on purpose, to be timed once opened`];
  const clock = routes.every((route) => route.clock === "wall") ? "Wall time" : "Time";
  const head = [["Route, and why it applies"], ["Spread", 110], [clock, 70], ["", 58], [routes.some((route) => route.predicted) ? "Predicted" : "", 76], ["Rate", 100], ["Of ceiling", 78], ["Max ULP", routes.every((route) => route.verdict === "accurate") ? 68 : 130]];
  const table = h(
    "table.ranking",
    h("thead", h("tr", head.map(([label, width], i) => h(i > 1 ? "th.figure" : "th", { style: width && `width:${width}px` }, label)))),
    h("tbody", routes.map(timed)),
  );
  return h("div", table, others.length > 0 && h("details.untimed", h("summary.muted", `Other routes: ${tally.filter(Boolean).join("; ")}`), h("div", others.map(untimed))));
}

function routeCharts({ figure, routes }, handles) {
  return kernelFigure(figure, "Time against error, and the roofline", (node, kind, rank) => {
    const route = routes[rank];
    setAttributes(node, { ...handles(route), class: kind === "rate" ? "os-dot os-rate" : "os-dot" });
    node.append(h("title", `${route.route}: ${route.time} (${route.spread}), ${route.ulp} ULP, ${route.rate}`));
  });
}

/** One route's passes, along one typical run. */
function timeline(route, colour) {
  const percent = (share) => `${100 * share}%`;
  const lanes = route.passes.length ? route.passes : [{ label: "the whole run", time: route.time, at: [0, 1] }];
  const lane = ({ label, workgroups, time, at }) => [
    h("span", { title: label }, label),
    h("svg.lane", h("rect.track", { width: "100%", height: 10, rx: 2 }), h("rect", { x: percent(at[0]), width: percent(Math.max(at[1] - at[0], 0.003)), height: 10, rx: 2, fill: colour })),
    h("span", time),
    h("span.muted", workgroups != null && `${count(workgroups)} workgroup${workgroups === 1 ? "" : "s"}`),
  ];
  const clock = route.clock === "device" ? "by the device's clock" : "by the wall clock, which cannot see passes";
  return h(
    "figure.timeline",
    h("figcaption", h("b", `Passes of ${route.route}`), ` One typical run of ${count(route.runs)}, ${clock}.`),
    h(".lanes", lanes.map(lane)),
    h(".setup", h("span.muted", "Apart from that:"), route.facts.map(([name, value]) => h("span", h("span.muted", `${name} `), value))),
  );
}

function mapSection(state, { map, busy }) {
  const ask = h("button", { disabled: busy, "data-key": "map", onclick: () => state.ask("map") }, busy ? "Measuring…" : map ? "Map again" : "Map the routes");
  const head = h("header", h("p", h("b", "Route map"), " ", h("span.muted", map?.summary ?? "Which route is chosen and which is fastest, at shapes around this one.")), ask);
  const addTip = (tile, _, number) => tile.append(h("title", map.tips[number]));
  return h("section.routemap", head, map && kernelFigure(map.figure, "The chosen and the fastest route at each shape", addTip));
}

function speedPanel(state) {
  const [words, body, passes] = [h(".headline", { role: "status" }), h(".measured"), h("div", { "data-key": "passes" })];
  const again = h("button", { onclick: () => state.ask("profile") });
  const node = h(".speed", h("header", words, state.get("_speed_leads") && progressLine(state), again), body);

  function open(route) {
    state.set({ route, tab: state.get("tab") === "speed" ? "source" : state.get("tab") });
    const root = node.closest(".os-profiler");
    if (root) requestAnimationFrame(() => root.querySelector(".os-body").scrollIntoView({ block: "nearest", behavior: "smooth" }));
  }

  /** Marks a route wherever it is drawn, and shows its passes. */
  function point(name) {
    const { routes, colours } = state.get("_speed");
    if (!routes) return;
    const route = routes.find((one) => one.route === name) ?? routes.find((one) => one.chosen) ?? routes[0];
    for (const one of node.querySelectorAll("[data-route]")) one.classList.toggle("os-pointed", one.dataset.route === route.route);
    fill(passes, timeline(route, colours[route.route]));
  }

  state.watch("_speed", () => {
    const speed = state.get("_speed");
    const { routes, colours, headline, title, notes, stale, busy, problem } = speed;
    const handles = ({ route }) => ({
      "data-route": route, style: `--os-route:${colours[route]}`,
      onclick: () => open(route), onpointerenter: () => point(route), onfocusin: () => point(route),
    });
    const lead = busy ? "Measuring…" : stale ? "The case has changed since this was measured." : (headline ?? "Nothing has been measured yet.");
    fill(words, h("h4", lead), problem ? h("p.bad", { role: "alert" }, problem) : h("p.muted", title ?? "\u00a0"));
    fill(again, routes && !stale ? "Profile again" : "Profile").classList.toggle("os-primary", !routes || stale);
    again.hidden = Boolean(busy);
    body.classList.toggle("os-stale", Boolean(stale || busy));
    refill(body, routes && [
      speedTable(speed, handles, open),
      routeCharts(speed, handles),
      passes,
      mapSection(state, speed),
      notes.map((note) => h("p.note.muted", note)),
    ]);
  });
  body.onpointerleave = () => point(state.get("route"));
  state.watch("_speed route", () => point(state.get("route")));
  return node;
}

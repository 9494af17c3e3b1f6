// The rows of a check, with filters.

const SHOWN = ["status", "case", "op", "dtype", "device", "route", "max_ulp", "cause"];
const PAGE = 200;

function render({ model, el }) {
  const state = connect(model);
  const rows = state.get("contents").map((row, index) => ({ ...row, index }));
  const [body, tally, problem] = [h("tbody"), h("span.muted"), h("p.bad", { role: "alert" })];
  let limit = PAGE;
  const search = h("input", { type: "search", placeholder: "Search", "aria-label": "Search", oninput: () => draw() });
  const filters = ["status", "op", "dtype", "device", "route", "cause"].map((name) => {
    const counts = new Map();
    for (const row of rows) if (row[name]) counts.set(row[name], (counts.get(row[name]) ?? 0) + 1);
    const choices = [...counts].map(([value, number]) => option(value, `${value} (${count(number)})`));
    return [name, h("select", { "aria-label": name, onchange: () => draw() }, option("", `any ${name}`), choices)];
  });

  function line(row) {
    const open = () => state.set({ selected: row.index });
    const onkeydown = (event) => {
      const sibling = { ArrowUp: "previousSibling", ArrowDown: "nextSibling" }[event.key];
      if (sibling) event.target[sibling]?.focus();
      else if (event.key === "Enter" || event.key === " ") open();
      else return;
      event.preventDefault();
    };
    const events = { onclick: open, onkeydown };
    const about = { tabindex: 0, "data-key": String(row.index), title: row.reason, "aria-selected": String(row.index === state.get("selected")) };
    const cell = (name) => (name === "status" ? h("span.badge", { "data-status": row.status }, row.status) : name === "case" ? row.case || row.file : row[name]);
    return h("tr", { ...about, ...events }, SHOWN.map((name) => h("td", cell(name))));
  }

  function draw() {
    const text = search.value.toLowerCase();
    const matches = (row) => filters.every(([name, select]) => !select.value || row[name] === select.value);
    const kept = rows.filter((row) => matches(row) && `${row.case} ${row.op} ${row.file} ${row.reason}`.toLowerCase().includes(text));
    // What needs attention comes first.
    const urgency = (row) => ["error", "fail", "gap", "unsupported", "pass"].indexOf(row.status);
    kept.sort((a, b) => urgency(a) - urgency(b));
    const more = h("button", { onclick: () => ((limit += PAGE), draw()) }, "Show more");
    refill(body, kept.slice(0, limit).map(line), kept.length > limit && h("tr", h("td", { colspan: SHOWN.length }, more)));
    fill(tally, `${count(kept.length)} of ${count(rows.length)} rows.${kept.length ? " Click one to open it." : ""}`);
  }

  state.watch("selected", draw);
  state.watch("problem", () => fill(problem, state.get("problem")));
  const head = h("thead", h("tr", SHOWN.map((name) => h("th", name.replace("max_ulp", "max ULP")))));
  el.append(themedRoot("results", state, [h(".filters", search, filters.map(([, select]) => select)), h(".scroll", h("table", head, body)), tally, problem]));
  return state.close;
}

export default { render };

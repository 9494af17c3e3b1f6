// A report: calls down, and for each device and dtype the checks across.

const spoken = (name) => name.replaceAll("_", " ");

/** A button for each status, and one for the cells that changed. */
function statusChips({ glyphs, cells, changes }, toggle) {
  const mark = (status) => h("span.matrix-mark", { "data-status": status }, glyphs[status]);
  const chip = (key, icon) => {
    const number = cells.filter((cell) => (key === "changed" ? cell.was : cell.status === key)).length;
    return h("button.matrix-chip", { "data-only": key, disabled: !number, onclick: () => toggle(key) }, icon, `${count(number)} ${spoken(key)}`);
  };
  return [...Object.keys(glyphs).map((status) => chip(status, mark(status))), ...(changes ? [chip("changed", h("span.matrix-mark", { "data-was": "" }))] : [])];
}

function cellReadout({ checks, settings, rows }, cell) {
  if (!cell) return h("span.muted", "Point at a cell for its reason. Click it to open the case, or for a gradient the backward op.");
  const [{ device, dtype }, [check, meaning]] = [settings[Math.floor(cell.column / checks.length)], checks[cell.column % checks.length]];
  const was = cell.was && h("b.was", cell.was === "absent" ? "new" : `was ${spoken(cell.was)}`);
  const about = h("span.muted", `${dtype} on ${device} · ${spoken(check)}, which checks that ${meaning[0].toLowerCase()}${meaning.slice(1)}`);
  return [h(".matrix-about", h("span.badge", { "data-status": cell.status }, spoken(cell.status)), was, h("code", rows[cell.row].call), about), h("p", cell.reason)];
}

function square({ checks, glyphs, rows, cells }, index, column, isWanted) {
  const [cell, first] = [cells[index], column % checks.length === 0];
  if (!cell) return h("td", { "data-first": first });
  const label = `${rows[cell.row].call}, ${spoken(checks[column % checks.length][0])}: ${spoken(cell.status)}`;
  const about = { "data-key": String(index), "data-status": cell.status, "data-was": cell.was, "data-dim": !isWanted(cell), "aria-label": label };
  return h("td", { "data-first": first }, h("span.matrix-mark", { ...about, role: "button", tabindex: -1 }, glyphs[cell.status]));
}

function handleCellEvents(state, body, width, explain) {
  const onCell = (act) => (event) => event.target.dataset.key && act(Number(event.target.dataset.key), event);
  body.onmouseover = onCell(explain);
  body.addEventListener("focusin", onCell(explain));
  body.onmouseleave = () => explain(state.get("selected"));
  body.onclick = onCell((index) => state.set({ selected: index }));
  body.onkeydown = onCell((index, event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -width, ArrowDown: width }[event.key];
    const squares = [...body.querySelectorAll("td")];
    if (step) squares[squares.indexOf(event.target.parentNode) + step]?.firstChild?.focus();
    else if (event.key === "Enter" || event.key === " ") state.set({ selected: index });
    else return;
    event.preventDefault();
  });
}

/** One cell takes the Tab key, and the arrows move on from it. */
function showSelection(state, body, explain) {
  const marks = [...body.querySelectorAll("[data-key]")];
  const chosen = marks.find((one) => one.dataset.key === String(state.get("selected")));
  for (const one of marks) (one.tabIndex = one === (chosen ?? marks[0]) ? 0 : -1), one.setAttribute("aria-pressed", String(one === chosen));
  explain(state.get("selected"));
}

function render({ model, el }) {
  const state = connect(model);
  const contents = state.get("contents");
  const { checks, settings, rows, cells, changes } = contents;
  const width = checks.length * settings.length;
  const [body, readout, problem] = [h("tbody"), h(".matrix-readout", { "aria-live": "polite" }), h("p.bad", { role: "alert" })];
  const search = h("input", { type: "search", placeholder: "Filter calls, ops and reasons", "aria-label": "Filter", oninput: () => draw() });
  let only = "";
  const isWanted = (cell) => !only || (only === "changed" ? Boolean(cell.was) : cell.status === only);

  const chips = statusChips(contents, (key) => ((only = only === key ? "" : key), draw()));
  const columns = settings.flatMap(() => checks.map(([name, meaning], i) => h("th.matrix-check", { title: meaning, "data-first": !i }, h("span", spoken(name)))));
  const titles = settings.map(({ device, dtype, about }) => h("th.matrix-setting", { colspan: checks.length, title: about, "data-first": true }, h("b", device), ` ${dtype}`));

  function explain(index) {
    columns.forEach((column, i) => column.toggleAttribute("data-lit", i === cells[index]?.column));
    fill(readout, cellReadout(contents, cells[index]));
  }

  function draw() {
    const text = search.value.toLowerCase();
    const kept = rows.filter((row) => row.cells.some((i) => cells[i] && isWanted(cells[i]) && `${row.call} ${row.op} ${row.group} ${cells[i].reason}`.toLowerCase().includes(text)));
    const groups = rows.map((row) => row.group);
    kept.sort((a, b) => groups.indexOf(a.group) - groups.indexOf(b.group));
    const lines = kept.map((row, i) => [
      row.group !== kept[i - 1]?.group && h("tr.matrix-group", h("th", { colspan: width + 1 }, row.group)),
      h("tr", h("th", { scope: "row", title: `${row.call} runs ${row.op}` }, row.call), row.cells.map((index, column) => square(contents, index, column, isWanted))),
    ]);
    refill(body, kept.length ? lines : h("tr.matrix-group", h("th", { colspan: width + 1 }, "No call matches.")));
    for (const one of chips) one.setAttribute("aria-pressed", String(one.dataset.only === only));
    showSelection(state, body, explain);
  }

  handleCellEvents(state, body, width, explain);
  draw();
  state.watch("selected", () => showSelection(state, body, explain));
  state.watch("problem", () => fill(problem, state.get("problem")));
  const gone = changes?.gone > 0 && h("span.muted", `${count(changes.gone)} cells of the older report are not in this one.`);
  const table = h("table", h("thead", h("tr", h("td.corner", { rowspan: 2 }), titles), h("tr", columns)), body);
  el.append(themedRoot("matrix", state, [h(".matrix-bar", search, chips, gone), h(".matrix-grid", table), readout, problem]));
  return state.close;
}

export default { render };

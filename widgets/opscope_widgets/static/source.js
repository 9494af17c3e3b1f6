// The Source tab. Its nodes outlive every redraw, and what is typed goes into the model, so an edit is never lost.

const lastRun = (part) => part.edit ?? part.original;

function passList({ passes, more }, isOpen) {
  const one = ({ label, workgroups, values }) =>
    h(
      "details",
      { open: isOpen },
      h("summary", h("b", label), ` ${workgroups} workgroups`, values.length > 0 && h("span.muted", ` · ${values.length} value${values.length > 1 ? "s" : ""}`)),
      h(".values", values.map(([name, value]) => h("code", h("span.muted", `${name} `), value))),
    );
  return [passes.map(one), more > 0 && h("p.muted", `and ${count(more)} more passes`)];
}

/** A finding, with buttons that lead to its lines, and its fix as a diff. */
function lineCard({ cause, summary, remedy, part, file, lines, diff, fix }, { isCurrent, onLine, onFix }) {
  const link = (line) => h("button.link", { disabled: !isCurrent, "aria-label": `Line ${line}`, onclick: () => onLine(line) }, line);
  const numbers = lines.map((line, i) => [i > 0 && ", ", part ? link(line) : line]);
  const title = isCurrent ? "Put this change into your edit, and run it. Ctrl+Z undoes it." : "The fix is for the text that ran.";
  return h(
    "section.finding",
    h(
      "header",
      h("h4", causeName(cause)),
      lines.length > 0 && h("span.muted", !part && `${file}, `, lines.length > 1 ? "lines " : "line ", numbers),
      h(".spacer"),
      fix && h("button.primary", { disabled: !isCurrent, title, onclick: onFix }, "Apply fix"),
    ),
    h("p", withNames(summary), " ", h("span.muted", withNames(remedy))),
    diff.length > 0 && h("pre.diff", diff.map((line) => h({ "+": "ins", "-": "del" }[line[0]] ?? "span.muted", line))),
  );
}

class SourcePanel {
  source = { parts: [], findings: [] };
  onOriginal = false;

  constructor(state) {
    Object.assign(this, { state, drafts: state.get("_drafts"), frame: h(".editor") });
    this.picker = h("select", { "aria-label": "Shader", onchange: () => ((this.part = this.source.parts[this.picker.selectedIndex]), this.draw()) });
    this.runButton = h("button.primary", { title: "Ctrl+Enter or Shift+Enter", onclick: () => this.run() }, "Run edit");
    this.versions = ["Original", "Edited"].map((label, i) => h("button", { onclick: () => this.turnTo(i === 0) }, label));
    this.revert = h("button", { title: "Put the original's text into the edit. Ctrl+Z undoes it.", onclick: () => this.editor.replaceAll(this.part.original) }, "Revert");
    this.find = h("button", { title: "Search this shader for the line that makes it fail", onclick: () => state.ask("locate") }, "Find the line");
    this.toolbar = h(".toolbar", this.runButton, this.find, h(".group", this.versions), this.picker, h(".spacer"), this.revert, h("button", { onclick: () => this.copy() }, "Copy text"));
    [this.passes, this.cards, this.status, this.error] = [h(".passes"), h(".cards"), h("p.muted", { role: "status" }), h("pre.error", { role: "alert" })];
    this.node = h(".source", { role: "tabpanel" }, this.toolbar, this.passes, this.frame, this.error, this.cards, this.status);
    this.toolbar.hidden = this.error.hidden = true;
    state.watch("_codemirror", () => this.load().catch((problem) => fill(this.status, `The editor did not load: ${problem}`)));
    state.watch("_source", () => this.onSource());
    // Another view of this Explorer may type too. What the kernel echoes is never newer than what was typed here.
    state.watch("_drafts", () => {
      if (state.get("_drafts").revision <= this.drafts.revision) return;
      this.drafts = state.get("_drafts");
      this.draw();
    });
  }

  /** The kernel sends CodeMirror when the tab first opens. */
  async load() {
    if (!this.state.get("_codemirror")) return;
    const cm = await importText(this.state.get("_codemirror"));
    this.editor = codeEditor(cm, this.frame, { onInput: (text) => this.onInput(text), onRun: () => this.run() });
    this.state.onClose(this.editor.close);
    this.onSource();
  }

  draft = (part) => this.drafts.texts[part.id] ?? lastRun(part);
  isChanged = (part) => this.draft(part) !== part.original;
  isUnrun = () => this.source.parts.some((part) => this.draft(part) !== lastRun(part));
  textOf = (part) => (this.onOriginal ? part.original : this.draft(part));
  /** A line's number and a fix hold only for the text that ran. */
  isCurrent = () => this.source.parts.every((part) => this.textOf(part) === (this.source.isCopy ? lastRun(part) : part.original));
  isEditable = () => Boolean(this.part) && this.source.language === "wgsl" && !this.onOriginal;

  run() {
    if (!this.isEditable()) return;
    const edited = this.source.parts.filter((one) => one === this.part || this.isChanged(one));
    this.state.ask("edit", { texts: Object.fromEntries(edited.map((one) => [one.id, this.draft(one)])) });
  }

  onInput(text) {
    this.drafts = { revision: this.drafts.revision + 1, texts: { ...this.drafts.texts, [this.part.id]: text } };
    this.state.set({ _drafts: this.drafts });
    this.draw();
  }

  goTo(id, line) {
    this.part = this.source.parts.find((one) => one.id === id);
    this.draw();
    this.editor.reveal(line);
  }

  applyFix({ part, lines, fix }) {
    this.onOriginal = false;
    this.goTo(part, lines[0] ?? 1);
    this.editor.replaceAll(fix);
    this.run();
  }

  turnTo(original) {
    this.onOriginal = original;
    if (this.source.copy) this.state.set({ route: original ? this.source.original : this.source.copy });
    this.draw();
  }

  async copy() {
    if (await copied(this.editor.text())) return fill(this.status, "Copied.");
    this.editor.selectAll();
    fill(this.status, "Selected: press Ctrl+C.");
  }

  onSource() {
    if (!this.editor) return;
    const [before, shown] = [this.source, this.part];
    // An answer from the kernel must not take the text away from under the user's hands.
    const isTyping = this.editor.hasFocus() && this.isEditable();
    const source = (this.source = { parts: [], findings: [], ...this.state.get("_source") });
    const withId = (id) => source.parts.find((one) => one.id === id);
    const stays = isTyping && withId(shown.id);
    const [first] = this.marks();
    this.part = stays || (withId(first?.part) ?? withId(shown?.id) ?? source.parts[0]);
    if (!stays && (source.isCopy !== before.isCopy || !withId(shown?.id))) this.onOriginal = Boolean(source.copy) && !source.isCopy && (this.onOriginal || !this.isUnrun());
    fill(this.error, source.error?.message).hidden = !source.error;
    this.cards.isCurrent = null;
    this.draw(true);
    if (first && first.part === this.part?.id && this.isCurrent()) this.editor.reveal(first.line);
    else if (this.part?.id !== shown?.id) this.editor.reveal(1);
  }

  marks() {
    const { error, findings } = this.source;
    if (error?.part) return [{ ...error, kind: "fault", title: error.message }];
    return findings.flatMap(({ part, lines, summary }) => (part ? lines.map((line) => ({ part, line, kind: "suspect", title: summary.replaceAll("`", "") })) : []));
  }

  statusText() {
    const { source, part } = this;
    if (!source.original) return "The source shows once a route has been chosen and the work in progress has ended.";
    if (!part) return source.error ? "There is no text to show." : "This case needs no shader.";
    if (source.language === "python") return part.original ? `${source.original}, read-only.` : `Python finds no source for ${source.original}.`;
    if (source.search && this.isCurrent()) return source.search;
    if (this.onOriginal) return `${source.original}, read-only while you have an edit of it.`;
    if (this.isUnrun()) return "Not run yet. Ctrl+Enter runs your edit.";
    if (source.error) return "This did not run. The verdict and the map are of the last run that did.";
    if (source.isCopy) return `${source.copy}. To compare, Pin it and choose Original.`;
    return `Type to edit a copy of ${source.original}. Ctrl+Enter runs it.`;
  }

  draw(isNewSource = false) {
    const { source, part, onOriginal, editor, runButton, versions, picker, passes, cards } = this;
    if (!editor) return;
    const [text, isCurrent] = [part ? this.textOf(part) : "", this.isCurrent()];
    const isOther = editor.show(text, { id: part?.id, language: source.language ?? "wgsl", readOnly: !this.isEditable() });
    // While the user types, the marks move with their lines.
    if (isCurrent || isOther || isNewSource) editor.mark(isCurrent ? this.marks().filter((mark) => mark.part === part?.id) : []);
    if (cards.isCurrent !== isCurrent) {
      const card = (one) => lineCard(one, { isCurrent, onLine: (line) => this.goTo(one.part, line), onFix: () => this.applyFix(one) });
      refill(cards, source.findings.map(card)).isCurrent = isCurrent;
    }
    this.frame.hidden = this.toolbar.hidden = !part || (!text && source.language === "python");
    this.find.hidden = !source.canLocate;
    this.find.disabled = !isCurrent || Boolean(source.isSearching);
    runButton.hidden = source.language !== "wgsl";
    runButton.disabled = !this.isEditable();
    this.revert.hidden = !this.isEditable() || text === part.original;
    versions[0].parentNode.hidden = !source.copy && !source.parts.some(this.isChanged);
    versions.forEach((button, i) => button.setAttribute("aria-pressed", String(onOriginal === (i === 0))));
    picker.hidden = source.parts.length < 2;
    refill(picker, source.parts.map((one) => option(one.id, this.isChanged(one) ? `${one.label} •` : one.label))).value = part?.id;
    if (passes.part !== part) fill(passes, part && passList(part, Boolean(passes.querySelector("[open]")))).part = part;
    fill(this.status, this.statusText());
  }
}

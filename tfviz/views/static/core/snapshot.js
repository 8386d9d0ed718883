// One module, as snapshot.py describes it, with the indexes that the panels need.
import { dialectOf } from "./words.js";

export class Snapshot {
  #users;
  #opOfLine;
  #searched = { query: "", hits: [] };

  constructor({ lines, ops, values, items, sheets, layouts }) {
    Object.assign(this, { lines, ops, values, items, layouts });
    ops.forEach((op, index) => (op.index = index));
    this.sheets = sheets.map((index) => items[index]);
    this.#indexItems();
    this.left = this.where((op) => op.isLeft);
    // An island or a constant that is left has no box of its own.
    for (const op of this.left.toReversed())
      Object.assign(this.items[ops[op].item] ?? {}, { leftOp: ops[op] });
    this.wrong = this.where((op) => op.isWrong);
    this.trouble = this.where((op) => op.isLeft || op.isWrong);
  }

  where(test) {
    return this.ops.filter(test).map((op) => op.index);
  }

  itemOf(op) {
    const found = this.ops[op];
    return found && (this.items[found.item] ?? found.sheets?.[0]);
  }

  /** The sheet with that key, or else the entry function's. */
  sheet(key) {
    return this.sheets.find((sheet) => sheet.key === key) ?? this.sheets[0];
  }

  /** The regions of an op, and the functions that it calls. */
  sheetsBehind(op) {
    return [op.index, ...(op.calls ?? [])].flatMap((owner) => this.ops[owner].sheets ?? []);
  }

  /** The box whose region a sheet is. */
  boxAround(sheet) {
    return this.items[this.ops[sheet.owner]?.item];
  }

  /** The keys of the scopes that must be open for an op to be seen. */
  wayTo(op) {
    const keys = [];
    for (let scope = this.itemOf(op)?.parent; scope; scope = scope.parent) keys.push(scope.key);
    return keys;
  }

  /** For each box, scope and sheet: how many of these ops it holds. */
  tally(ops) {
    const counts = new Map();
    for (const op of ops) {
      for (let item = this.itemOf(op); item; item = item.parent ?? this.boxAround(item)) {
        counts.set(item, (counts.get(item) ?? 0) + 1);
      }
    }
    return counts;
  }

  /** The op that stands best for several: constants and terminators come last. */
  principal(ops) {
    return ops.find((op) => !this.ops[op].isConstant && !this.ops[op].isStructure) ?? ops[0];
  }

  usersOf(value) {
    if (!this.#users) {
      this.#users = this.values.map(() => []);
      for (const op of this.ops)
        for (const operand of new Set(op.operands)) this.#users[operand].push(op.index);
    }
    return this.#users[value];
  }

  /** The innermost op that a line belongs to. Lines count from 0 here, and from 1 for people. */
  opOfLine(line) {
    if (!this.#opOfLine) {
      this.#opOfLine = new Array(this.lines.length);
      for (const op of this.ops) if (!op.isImplied) this.#opOfLine.fill(op, op.line - 1, op.endLine);
    }
    return this.#opOfLine[line];
  }

  /** The source node to show after a line. */
  originOfLine(line) {
    const op = this.opOfLine(line);
    return (op?.line === line + 1 && op.origins?.[0]) || "";
  }

  /** The lines that have the query in their text or their source node. An op's whole name finds that op alone. */
  search(query) {
    if (query !== this.#searched.query)
      this.#searched = { query, hits: query ? this.#find(query.toLowerCase()) : [] };
    return this.#searched.hits;
  }

  #find(wanted) {
    const named = this.ops.filter((op) => op.name.toLowerCase() === wanted);
    if (named.length) return named.map((op) => ({ line: op.line - 1, op: op.index }));
    const has = (text, line) =>
      text !== null && `${text} ${this.originOfLine(line)}`.toLowerCase().includes(wanted);
    return this.lines.flatMap((text, line) =>
      has(text, line) ? [{ line, op: this.opOfLine(line)?.index }] : [],
    );
  }

  // Keys name the same thing in every step, so that scopes stay open and the picture stays in place.
  #indexItems() {
    const taken = new Map();
    const unique = (key) => `${key}#${taken.set(key, (taken.get(key) ?? 0) + 1).get(key)}`;
    const opKey = (op) => (op ? `${op.name} ${op.origins?.[0] ?? ""}` : "");
    const visit = (item, sheet) => {
      item.sheet = sheet;
      item.dialects = new Map();
      const op = this.ops[item.op];
      if (item !== sheet)
        item.key = unique(
          `${sheet.key} ${item.path ? `${item.path.join("/")} ${item.part}` : opKey(op) || item.title}`,
        );
      if (item.kind === "op") item.dialects.set(dialectOf(op.name), 1);
      item.children = item.children?.map((index) => this.items[index]);
      for (const child of item.children ?? []) {
        child.parent = item;
        visit(child, sheet);
        for (const [dialect, amount] of child.dialects)
          item.dialects.set(dialect, amount + (item.dialects.get(dialect) ?? 0));
      }
      item.size = [...item.dialects.values()].reduce((sum, amount) => sum + amount, 0);
    };
    for (const sheet of this.sheets) {
      const owner = this.ops[sheet.owner];
      if (owner) (owner.sheets ??= []).push(sheet);
      sheet.key = unique(this.boxAround(sheet) ? `${opKey(owner)} ${sheet.title}` : sheet.title);
      visit(sheet, sheet);
    }
  }
}

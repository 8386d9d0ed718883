// One module, as snapshot.py describes it, with the indexes that the panels need.
import { dialectOf } from "./words.js";

const opKey = (op) => (op ? `${op.name} ${op.origins?.[0] ?? ""}` : "");

export class Snapshot {
  #users;
  #wholeLines;
  #callers;
  #keys = new Map();
  #opOfLine;
  #searched = { query: "", hits: [] };

  constructor(data) {
    const { lines, wholeLines, forms, ops: columns, extras, types, values, items, sheets, layouts } = data;
    const ops = columns.form.map((form, index) => {
      const { name, attributes, isConstant, isStructure, isImplied } = forms[form];
      const line = columns.line[index];
      const origins = data.origins[columns.origins[index]];
      return {
        index,
        name,
        attributes,
        isConstant,
        isStructure,
        isImplied,
        line,
        endLine: line + columns.extent[index],
        origins: origins.length ? origins : undefined,
        operands: columns.operands[index],
        results: columns.results[index],
        item: columns.item[index],
      };
    });
    for (const [key, ofOps] of Object.entries(extras))
      for (const index in ofOps) ops[index][key] = ofOps[index];
    this.values = values.name.map((name, index) => {
      const { type, label, bytes } = types[values.type[index]];
      return { name, type, label, bytes, producer: values.producer[index] };
    });
    for (const index of values.branches) this.values[index].isBranch = true;
    Object.assign(this, { lines, ops, items, layouts });
    this.#wholeLines = wholeLines;
    this.sheets = sheets.map((index) => items[index]);
    this.#indexItems();
    this.left = this.where((op) => op.isLeft);
    // An island or a constant that is left has no box of its own.
    for (const op of this.left.toReversed())
      Object.assign(this.items[ops[op].item] ?? {}, { leftOp: ops[op] });
    this.wrong = this.where((op) => op.isWrong);
    this.trouble = this.where((op) => op.isLeft || op.isWrong);
  }

  /** The whole module, without locations. */
  get text() {
    const lines = this.lines.map((line, index) => this.#wholeLines[index] ?? line);
    return `${lines.filter((line) => line !== null).join("\n")}\n`;
  }

  /** A line as it is shown. */
  lineText(line) {
    const op = this.opOfLine(line);
    return op?.isStandIn && op.endLine === line + 1 ? `${this.lines[line]}  // stand-in` : this.lines[line];
  }

  /** The ops that call a function's sheet. */
  callersOf(sheet) {
    this.#callers ??= Map.groupBy(
      this.ops.flatMap((op) => op.calls?.map((callee) => ({ op, callee })) ?? []),
      ({ callee }) => callee,
    );
    return this.#callers.get(sheet.owner)?.map(({ op }) => op) ?? [];
  }

  /** These ops, and the calls that lead to any of them. */
  withCallers(ops) {
    const found = new Set(ops);
    const sheets = new Set();
    for (const op of found) {
      let sheet = this.itemOf(op)?.sheet;
      for (let box; sheet && (box = this.boxAround(sheet));) sheet = box.sheet;
      if (sheet && !sheets.has(sheet)) for (const caller of this.callersOf(sheet)) found.add(caller.index);
      sheets.add(sheet);
    }
    return [...found];
  }

  /** The name of a box or a scope that is the same in every step. */
  keyOf(item) {
    if (!item.key) for (const sibling of item.parent.children) sibling.key ??= this.#newKey(sibling);
    return item.key;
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
      text !== null && `${this.lineText(line)} ${this.originOfLine(line)}`.toLowerCase().includes(wanted);
    return this.lines.flatMap((text, line) =>
      has(text, line) ? [{ line, op: this.opOfLine(line)?.index }] : [],
    );
  }

  #unique(key) {
    const times = (this.#keys.get(key) ?? 0) + 1;
    this.#keys.set(key, times);
    return `${key}#${times}`;
  }

  #newKey(item) {
    const own = item.path ? `${item.path.join("/")} ${item.part}` : opKey(this.ops[item.op]) || item.title;
    return this.#unique(`${item.sheet.key} ${own}`);
  }

  // Keys name the same thing in every step, so that scopes stay open and the picture stays in place.
  #indexItems() {
    const visit = (scope, sheet) => {
      scope.dialects = new Map();
      scope.size = 0;
      const add = (dialect, amount) => {
        scope.dialects.set(dialect, amount + (scope.dialects.get(dialect) ?? 0));
        scope.size += amount;
      };
      scope.children = scope.children.map((index) => this.items[index]);
      for (const child of scope.children) {
        child.parent = scope;
        child.sheet = sheet;
        if (child.children) {
          child.key = this.#newKey(child);
          visit(child, sheet);
          for (const [dialect, amount] of child.dialects) add(dialect, amount);
        } else {
          child.kind ??= "op";
          child.title ??= this.ops[child.op].name;
          child.size = Number(child.kind === "op");
          if (child.size) add(dialectOf(child.title), 1);
        }
      }
    };
    for (const sheet of this.sheets) {
      const owner = this.ops[sheet.owner];
      if (owner) (owner.sheets ??= []).push(sheet);
      sheet.key = this.#unique(this.boxAround(sheet) ? `${opKey(owner)} ${sheet.title}` : sheet.title);
      sheet.sheet = sheet;
      visit(sheet, sheet);
    }
  }
}

// The Markdown that models write, as DOM nodes. No HTML is ever parsed, so whatever this does not
// know stays text. Single line ends are kept, as is usual in chats.

/** Deeper lists, quotes and emphasis stay text. */
const MAX_DEPTH = 16;

export function element(tag, children = [], properties = {}) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children) node.append(child);
  return node;
}

// Within a block. Lengths are bounded, so that no text takes quadratic time.

const INLINE = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<!`)(?<ticks>`{1,9})(?<code>[^`]|[^`][^]{0,2000}?[^`])\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]]{0,500})\]\((?<target>(?:[^\s()]|\([^\s()]{0,200}\)){1,2000})(?: "[^"]{0,200}")?\)/,
    /<(?<bracketed>https?:\/\/[^\s<>]{1,2000})>/,
    /(?<bare>\bhttps?:\/\/(?:[^\s<>()`]|\([^\s<>()]{0,200}\)){1,2000}(?<![.,:;!?*_~"'\]]))/,
    /(?<marks>\*+|_+|~+)/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);
const EMPHASIS = { "*": "em", _: "em", "**": "strong", __: "strong", "~~": "s" };

/** An image is such a link too: loading it could carry the conversation off in its address. */
function link(address, children) {
  const properties = { href: address, title: address, target: "_blank", rel: "noopener noreferrer" };
  return element("a", children, properties);
}

/** Pairs the runs of `*`, `_` and `~` among the nodes that it is given. */
class Emphasis {
  /** The whole, and then each run that is still open with the nodes after it. */
  #spans = [{ marks: "", nodes: [] }];

  add(node) {
    this.#spans.at(-1).nodes.push(node);
  }

  addRun(marks, before = " ", after = " ") {
    if (marks.length > 3) return this.add(marks);
    const isWord = (character) => /[\p{L}\p{N}]/u.test(character);
    // `snake_case` and `2*3*4` mean no emphasis.
    const isInWord = marks[0] === "_" ? isWord(before) && isWord(after) : /\d\d/.test(before + after);
    const rest = /\S/.test(before) && !isInWord ? this.#close(marks, isWord(after)) : marks;
    const opens = rest && /\S/.test(after) && !isInWord && this.#spans.length < MAX_DEPTH;
    if (opens) this.#spans.push({ marks: rest, nodes: [] });
    else this.add(rest);
  }

  finish() {
    while (this.#spans.length > 1) this.#abandon();
    return this.#spans[0].nodes;
  }

  /** Returns the marks that are left. Before a word, a run closes only its equal, and else opens. */
  #close(marks, isBeforeWord) {
    const fits = (span) => (isBeforeWord ? span.marks === marks : span.marks[0] === marks[0]);
    while (marks && this.#spans.some(fits)) {
      const opener = this.#spans.findLast(fits);
      const shared = marks.slice(0, Math.min(opener.marks.length, 2));
      if (!(shared in EMPHASIS)) break;
      while (this.#spans.at(-1) !== opener) this.#abandon();
      opener.nodes = [element(EMPHASIS[shared], opener.nodes)];
      opener.marks = opener.marks.slice(shared.length);
      marks = marks.slice(shared.length);
      if (!opener.marks) this.#abandon();
    }
    return marks;
  }

  #abandon() {
    const { marks, nodes } = this.#spans.pop();
    for (const node of [marks, ...nodes]) this.add(node);
  }
}

function inline(text, mayLink = true) {
  const emphasis = new Emphasis();
  let done = 0;
  for (const { 0: source, index, groups } of text.matchAll(INLINE)) {
    const { escaped, code, label, target, marks } = groups;
    const address = target ?? groups.bracketed ?? groups.bare ?? "";
    emphasis.add(text.slice(done, index));
    done = index + source.length;
    if (marks) {
      emphasis.addRun(marks, text[index - 1], text[done]);
    } else if (code) {
      emphasis.add(element("code", [code.replace(/^ (.+) $/s, "$1")]));
    } else if (mayLink && /^(https?:\/\/|mailto:)/i.test(address)) {
      emphasis.add(link(address, label ? inline(label, false) : [address]));
    } else {
      emphasis.add(escaped ?? source);
    }
  }
  emphasis.add(text.slice(done));
  return emphasis.finish().filter((node) => node !== "");
}

// Blocks. Each reader takes its lines from the end of `lines`, which are in reverse order.

const FENCE = /^ *(`{3,}(?=[^`]*$)|~{3,})\s*(\S*)/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)/s;
const RULE = /^ {0,3}([-*_])(?: *\1){2,200} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^ *(?:[-*+]|(\d{1,9})[.)]) +/;
const CELL_RULE = /^(:?)-+(:?)$/;

const indentOf = (line) => line.search(/[^ ]|$/);
const dedent = (line, most) => line.slice(Math.min(indentOf(line), most));
const isBlank = (line) => line.trim() === "";

function takeWhile(lines, test) {
  const taken = [];
  while (lines.length > 0 && test(lines.at(-1))) taken.push(lines.pop());
  return taken;
}

function readCode(lines) {
  const opening = lines.pop();
  const [, fence, language] = opening.match(FENCE);
  const closes = (line) => line.trim().startsWith(fence) && isBlank(line.replaceAll(fence[0], ""));
  const code = takeWhile(lines, (line) => !closes(line)).map((line) => dedent(line, indentOf(opening)));
  lines.pop();
  const copy = element("button", ["Copy"], { className: "copy" });
  const caption = element("div", [language, copy], { className: "caption" });
  return element("div", [caption, element("pre", [element("code", [code.join("\n")])])], { className: "code" });
}

function readHeading(lines) {
  const [, marks, text] = lines.pop().match(HEADING);
  return element(`h${marks.length}`, inline(text.trim()));
}

function readRule(lines) {
  lines.pop();
  return element("hr");
}

function readQuote(lines, depth) {
  const quoted = takeWhile(lines, (line) => QUOTE.test(line)).map((line) => line.replace(QUOTE, ""));
  return element("blockquote", blocks(quoted, depth + 1));
}

/** Models often indent by two under `1.`, where CommonMark wants three. */
function readItem(lines, depth) {
  const first = lines.pop();
  const width = first.match(ITEM)[0].length;
  const rest = takeWhile(lines, (line) => isBlank(line) || indentOf(line) >= indentOf(first) + 2);
  return element("li", blocks([first.slice(width), ...rest.map((line) => dedent(line, width))], depth + 1));
}

function readList(lines, depth) {
  const start = lines.at(-1).match(ITEM)[1];
  const continues = () => readerFor(lines, depth) === readList && !lines.at(-1).match(ITEM)[1] === !start;
  const items = [];
  while (lines.length > 0 && continues()) items.push(readItem(lines, depth));
  return start ? element("ol", items, { start }) : element("ul", items);
}

function cellsOf(row) {
  const cells = row.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/);
  return cells.map((cell) => cell.trim().replaceAll("\\|", "|"));
}

function startsTable(head, rule = "") {
  if (!head.includes("|") || !rule.includes("|")) return false;
  const cells = cellsOf(rule);
  return cells.length === cellsOf(head).length && cells.every((cell) => CELL_RULE.test(cell));
}

function readTable(lines) {
  const head = lines.pop();
  const alignments = cellsOf(lines.pop()).map((cell) => {
    const [, left, right] = cell.match(CELL_RULE);
    return right && (left ? "center" : "right");
  });
  const row = (line, tag) => {
    const cells = cellsOf(line).map((cell) => element(tag, inline(cell)));
    cells.forEach((cell, i) => (cell.style.textAlign = alignments[i] ?? ""));
    return element("tr", cells);
  };
  const body = takeWhile(lines, (line) => line.includes("|")).map((line) => row(line, "td"));
  return element("table", [element("thead", [row(head, "th")]), element("tbody", body)]);
}

function readParagraph(lines, depth) {
  const own = takeWhile(lines, (line) => !isBlank(line) && readerFor(lines, depth) === readParagraph);
  return element("p", inline(own.join("\n").trim()), { dir: "auto" });
}

function readerFor(lines, depth) {
  const line = lines.at(-1);
  if (FENCE.test(line)) return readCode;
  if (HEADING.test(line)) return readHeading;
  if (RULE.test(line)) return readRule;
  if (depth < MAX_DEPTH && QUOTE.test(line)) return readQuote;
  if (depth < MAX_DEPTH && ITEM.test(line)) return readList;
  return startsTable(line, lines.at(-2)) ? readTable : readParagraph;
}

function blocks(linesInOrder, depth) {
  const lines = linesInOrder.toReversed();
  const nodes = [];
  while (lines.length > 0) {
    if (isBlank(lines.at(-1))) lines.pop();
    else nodes.push(readerFor(lines, depth)(lines, depth));
  }
  return nodes;
}

/** An element for each block. The text may end anywhere, as it does while it streams in. */
export function renderMarkdown(text) {
  return blocks(text.split(/\r?\n/), 0);
}

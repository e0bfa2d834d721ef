// Makes an element equal to a fresh copy of it by the smallest changes, so that what the reader
// has typed, selected, opened, focused or scrolled stays as it is.

// A dialog must go on meaning what it meant when it was opened, so it changes only once it is closed.
const isOpenDialog = (node) => node.matches?.(":popover-open, dialog[open]");

function patch(live, fresh) {
  if (live.isEqualNode(fresh) || isOpenDialog(live)) return;
  if (live.nodeType !== Node.ELEMENT_NODE) return patchText(live, fresh.data);
  if (live.matches(".chart") && fresh.matches(".chart")) {
    for (const { name, value } of fresh.attributes) if (name !== "class") live.setAttribute(name, value);
    return;
  }
  for (const name of new Set([...live.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === live.getAttribute(name)) continue;
    if (value === null) live.removeAttribute(name);
    else live.setAttribute(name, value);
  }
  patchChildren(live, fresh);
}

// Word by word, because replacing a text would drop a selection inside it.
function patchText(node, text) {
  const [before, after] = [node.data, text].map((each) => each.split(/(\s+)/));
  let offset = 0;
  while (before.length || after.length) {
    const lengthsDiffer = before.length !== after.length && before[0] !== after[0];
    let sameAtEnd = 0;
    while (lengthsDiffer && before.at(-1 - sameAtEnd) === (after.at(-1 - sameAtEnd) ?? null)) sameAtEnd++;
    const take = (words) => words.splice(0, lengthsDiffer ? words.length - sameAtEnd : 1).join("");
    const [old, now] = [take(before), take(after)];
    if (old !== now) node.replaceData(offset, old.length, now);
    offset += now.length;
  }
}

function patchChildren(live, fresh) {
  const [olds, news] = [[...live.childNodes], [...fresh.childNodes]];
  const partners = pair(olds, news);
  const kept = new Set(partners.values());
  for (const old of olds) if (!kept.has(old) && !isOpenDialog(old)) old.remove();
  let place = live.firstChild;
  for (const node of news) {
    const old = partners.get(node);
    while (place && isOpenDialog(place)) place = place.nextSibling;
    if (old && isOpenDialog(old)) continue;
    if (old === place) place = place.nextSibling;
    else live.insertBefore(old ?? node, place);
    if (old) patch(old, node);
  }
}

const kindOf = (node) => `${node.nodeName} ${node.id ?? ""} ${node.matches?.(".chart") ?? ""}`;
// Ways to tell that two elements are the same one, surest first.
const MARKS = [
  (element) => element.id,
  (element) => element.querySelector("[id]")?.id,
  (element) => element.querySelector("h1, h2, h3, summary, th, label")?.textContent,
  (element) => element.textContent,
];

function pair(olds, news) {
  const partners = new Map();
  const free = new Set(olds);
  const join = (node, old) => partners.set(node, old) && free.delete(old);
  for (const mark of MARKS) {
    const marked = byMark([...free], mark);
    for (const [key, node] of byMark(news.filter((each) => !partners.has(each)), mark)) {
      if (node && marked.get(key)) join(node, marked.get(key));
    }
  }
  // The rest pair up in order, within the gaps between those.
  let next = olds[0];
  for (const node of news) {
    for (let old = next; !partners.has(node) && free.has(old); old = old.nextSibling) {
      if (kindOf(old) === kindOf(node)) join(node, old);
      else if (node.nodeType !== Node.ELEMENT_NODE) break;
    }
    if (partners.has(node)) next = partners.get(node).nextSibling;
  }
  return partners;
}

// A mark that two elements share tells nothing, and maps to null.
function byMark(nodes, mark) {
  const found = new Map();
  for (const node of nodes) {
    const value = node.nodeType === Node.ELEMENT_NODE && mark(node);
    const key = `${kindOf(node)} ${value}`;
    if (value) found.set(key, found.has(key) ? null : node);
  }
  return found;
}

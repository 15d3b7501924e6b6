// The views of a task's page. The address says which is shown: #source/FILE/LINE, #tests/FILTER, #test/ID.
// Data is parsed when it is first needed, and enters the page as text nodes only.

const PAGE_LINES = 1500;
const SHOWN_TESTS = 100;
const SHOWN_BY_LINE = 8;

const parsed = {};
const data = (name) => (parsed[name] ??= JSON.parse(document.getElementById(`data-${name}`).textContent));
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

const link = (href, text, className = "") => make("a", { href, className }, text);
const tags = (test) => test.tags.map((tag) => link(`#tests/${encodeURIComponent(tag)}`, tag, "tag"));
const parts = (pairs) => pairs.flatMap(([label, text]) => [make("h4", {}, label), text && make("pre", {}, text)]);

function drawScreen({ label, rows, notes }) {
  const spans = rows.flatMap((row) => [
    ...row.map(([text, color, background, className]) => {
      const span = make("span", { className: className ?? "" }, text);
      Object.assign(span.style, { color, backgroundColor: background });
      return span;
    }),
    "\n",
  ]);
  const heading = make("h4", {}, `screen ${label}${notes && ` (${notes})`}`);
  return rows.length ? [heading, make("pre", { className: "screen" }, spans)] : [heading];
}

function testList(tests, most) {
  const rows = tests.slice(0, most).map((test) => {
    const commands = make("code", {}, test.steps.map((step) => step.command).join("; "));
    return make("li", {}, link(`#test/${test.id}`, test.name), tags(test), commands);
  });
  const list = make("ul", { className: "tests" }, rows);
  const onclick = () => list.replaceWith(testList(tests, most + SHOWN_TESTS));
  if (tests.length > most) list.append(make("li", {}, make("button", { onclick }, `${tests.length - most} more`)));
  return list;
}

function stateOf(counted) {
  if (!counted) return "";
  const [hits, , taken, branches] = counted;
  return !hits ? "uncovered" : taken < branches ? "partial" : "covered";
}

function reachedBy(file, [hits, set, taken, branches]) {
  const bits = atob(file.sets[set]);
  const tests = data("tests").filter((_, place) => (bits.charCodeAt(place >> 3) >> (place & 7)) & 1);
  const ways = branches ? ` Branches taken: ${taken} of ${branches}.` : "";
  const facts = make("p", {}, `Run ${count(hits, "time")}, by ${count(tests.length, "test")}.${ways}`);
  return make("div", { className: "reach" }, facts, testList(tests, SHOWN_BY_LINE));
}

// A large report keeps each source file in a script beside the page.
function load(name) {
  const status = make("p", { className: "faint" }, "Loading...");
  const onerror = () => status.replaceChildren(`This page needs data/${name}.js beside it: copy the whole report folder.`);
  document.head.append(make("script", { src: `data/${name}.js`, onload: route, onerror }));
  return [status];
}

const views = {
  source(number, chosen = 0) {
    const name = `file-${Number(number)}`;
    if (!parsed[name] && !document.getElementById(`data-${name}`)) return load(name);
    const file = data(name);
    const to = (line) => `#source/${number}/${line}`;
    const first = Math.floor(Math.max(chosen - 1, 0) / PAGE_LINES) * PAGE_LINES + 1;
    const rows = file.text.slice(first - 1, first - 1 + PAGE_LINES).flatMap((text, offset) => {
      const [line, counted] = [first + offset, file.counted[first + offset]];
      const cells = [`${line}`, counted ? counted[0].toLocaleString("en", { notation: "compact" }) : "", text];
      const className = `line ${stateOf(counted)} ${line === +chosen ? "chosen" : ""}`;
      const row = make("a", { href: to(line), className }, cells.map((cell) => make("span", {}, cell)));
      return line === +chosen && counted?.[0] ? [row, reachedBy(file, counted)] : [row];
    });
    const lines = Object.keys(file.counted).map(Number);
    const missed = (place) => place >= 0 && !file.counted[lines[place]][0];
    const next = lines.find((line, place) => line > chosen && missed(place) && !missed(place - 1));
    const later = first + PAGE_LINES;
    const uncalled = file.uncalled.map(([name, line]) => link(to(line), name, "tag"));
    return [
      make(
        "div",
        { className: "toolbar" },
        make("h2", {}, file.name),
        first > 1 && link(to(first - 1), "Earlier lines"),
        later <= file.text.length && link(to(later), "Later lines"),
        next && link(to(next), "Next uncovered"),
      ),
      make("p", { className: "faint" }, "Choose a line to see its tests. Amber lines have a branch that none takes."),
      uncalled.length && make("details", {}, make("summary", {}, `Never called: ${uncalled.length}`), uncalled),
      make("div", { className: "source" }, rows),
    ];
  },

  tests(filter = "") {
    const found = make("div", {});
    const input = make("input", { type: "search", value: filter, ariaLabel: "Filter" });
    input.placeholder = "Filter by name, tag, command or id";
    input.oninput = () => {
      const words = (test) => [test.id, test.name, ...test.tags, ...test.steps.map((step) => step.command)];
      const wanted = input.value.toLowerCase();
      const tests = data("tests").filter((test) => words(test).join(" ").toLowerCase().includes(wanted));
      found.replaceChildren(make("p", { className: "faint" }, count(tests.length, "test")), testList(tests, SHOWN_TESTS));
    };
    input.oninput();
    return [input, found];
  },

  test(id) {
    const test = data("tests").find((each) => each.id === id);
    if (!test) return [make("p", {}, "This suite has no such test.")];
    const steps = test.steps.map((step) =>
      make(
        "article",
        {},
        make("pre", { className: "command" }, step.command),
        parts(step.given),
        step.screens.flatMap(drawScreen),
        make("h3", {}, `Expected: it ${step.ending}`),
        parts(step.expected),
      ),
    );
    const heading = [make("h2", {}, test.name), make("p", {}, link(test.file, test.id), " ", tags(test))];
    return [...heading, ...parts(test.files), ...steps];
  },
};

function route() {
  const [asked, ...rest] = location.hash.slice(1).split("/");
  const sections = [...document.querySelectorAll("[data-view]")];
  const section = sections.find((each) => each.dataset.view === asked) ?? sections[0];
  const name = section.dataset.view;
  const stays = !section.hidden && name === "source";
  for (const each of sections) each.hidden = each !== section;
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash === `#${{ source: "files", test: "tests" }[name] ?? name}` ? "page" : null;
  }
  if (name in views) section.replaceChildren(...views[name](...rest.map(decodeURIComponent)).filter(Boolean));
  const chosen = section.querySelector(".chosen");
  const top = chosen?.getBoundingClientRect().top;
  if (!chosen) scrollTo(0, 0);
  else if (!stays || top < 120 || top > innerHeight - 80) chosen.scrollIntoView({ block: "center" });
}

addEventListener("hashchange", route);
route();

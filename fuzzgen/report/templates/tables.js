"use strict";

// A click on a heading sorts by its column, and another reverses the order.
for (const table of document.querySelectorAll("table.sortable")) {
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => {
    heading.onclick = () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      const compare = (a, b) =>
        a.dataset.sort ? a.dataset.sort - b.dataset.sort : a.textContent.localeCompare(b.textContent);
      const rows = [...table.tBodies[0].rows].sort((a, b) => sign * compare(a.cells[column], b.cells[column]));
      table.tBodies[0].append(...rows);
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
    };
  });
}

// On a phone each row of a table is a card, whose cells need their headings.
function labelCells() {
  for (const table of document.querySelectorAll("#content table")) {
    const headings = [...table.querySelectorAll("thead tr > *")].map((cell) => cell.textContent.trim());
    for (const row of table.tBodies[0]?.rows ?? []) {
      [...row.cells].forEach((cell, place) => (cell.dataset.label = headings[place] ?? ""));
    }
  }
}

// A page that shows work under way keeps itself up to date, unless the operator is busy in it.
async function refresh() {
  const content = document.getElementById("content");
  const reply = document.hidden ? null : await fetch(location.href).catch(() => null);
  const text = reply?.ok && !reply.redirected && (await reply.text());
  if (text && getSelection().isCollapsed && !content.querySelector("details[open], :focus-visible, :active")) {
    const page = new DOMParser().parseFromString(text, "text/html");
    content.replaceWith(page.getElementById("content"));
    labelCells();
    if (!page.body.classList.contains("hl-live")) return;
  }
  setTimeout(refresh, 2000);
}

// Each filter is folded, and says what it is set to.
for (const filter of document.querySelectorAll("#changelist-filter details")) {
  filter.open = false;
  const [summary, chosen] = ["summary", ".selected"].map((part) => filter.querySelector(part));
  summary.textContent = `${summary.textContent.trim()}: ${chosen?.textContent.trim() ?? ""}`;
}

labelCells();
if (document.body.classList.contains("hl-live")) setTimeout(refresh, 2000);

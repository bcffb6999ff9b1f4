(() => {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const formats = {
    full: { month: "short", day: "numeric", ...clock, second: "2-digit" },
    time: clock,
    day: { weekday: "short" },
  };

  function showLocalTimes() {
    for (const element of document.querySelectorAll("time[datetime], [data-time]")) {
      const { time, show = "full", after = "" } = element.dataset;
      element.textContent = new Date(time ?? element.dateTime).toLocaleString("en", formats[show]) + after;
    }
    document.querySelector("[data-zone]").textContent = `your time zone, ${zone.replaceAll("_", " ")}`;
    for (const input of document.querySelectorAll("input[name=zone]")) input.value = zone;
  }

  document.addEventListener("input", ({ target }) => {
    if (target.dataset.search) {
      const words = target.value.toLowerCase().split(" ");
      for (const row of document.getElementById(target.dataset.search).children) {
        row.hidden = !words.every((word) => row.textContent.toLowerCase().includes(word));
      }
    } else if ("tickAll" in target.dataset) {
      for (const box of target.form.querySelectorAll("input[name=id]")) box.checked = target.checked;
    }
  });

  // Enter in a list's search box would submit the form around it.
  document.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.dataset.search) event.preventDefault();
  });

  document.addEventListener("click", async ({ target }) => {
    if (!target.dataset.copy) return;
    const source = document.getElementById(target.dataset.copy);
    getSelection().selectAllChildren(source);
    // A frame on another site may not use the clipboard's own API.
    target.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    setTimeout(() => (target.textContent = "Copy"), 1500);
  });

  // An update waits while the viewer is reading, choosing or clicking in what it would replace.
  document.addEventListener("htmx:beforeSwap", ({ detail }) => {
    const isBusy = !getSelection().isCollapsed || detail.target.querySelector("details[open], select:focus, pre:focus, :active");
    if (detail.target.id === "live" && (isBusy || document.hidden)) detail.shouldSwap = false;
  });

  document.addEventListener("htmx:afterSwap", showLocalTimes);
  showLocalTimes();
  document.querySelector("[aria-invalid=true]")?.focus();
  document.querySelector(".tabs [aria-current]")?.scrollIntoView({ inline: "nearest", block: "nearest" });
})();

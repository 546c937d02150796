// The report has no server, so its fragment picks the page and its rows are filtered here.
document.addEventListener("DOMContentLoaded", () => {
  const form = document.querySelector("form");
  const rows = [...document.querySelectorAll("tr[data-id]")].map((element) => {
    const { id, kinds, hosts } = element.dataset;
    const text = [id, element.querySelector(".what").textContent, kinds, hosts].join(" ").toLowerCase();
    return { element, text, ...element.dataset };
  });
  const toSecond = (time) => (time + ":00").slice(0, 19);
  const tests = {
    q: (row, words) => words.toLowerCase().split(/\s+/).every((word) => row.text.includes(word)),
    severity: (row, severity) => row.severity === severity,
    kind: (row, kind) => row.kinds.split(" ").includes(kind),
    host: (row, host) => row.hosts.split(" ").includes(host.toLowerCase()),
    since: (row, time) => row.last >= toSecond(time),
    until: (row, time) => row.first <= toSecond(time),
  };
  const filters = () =>
    [...new FormData(form)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value);

  function filter() {
    const given = filters();
    let matches = 0;
    for (const row of rows) {
      row.element.hidden = !given.every(([name, value]) => tests[name](row, value));
      matches += !row.element.hidden;
    }
    document.getElementById("matches").textContent =
      `${matches.toLocaleString("en")} incident${matches === 1 ? "" : "s"}`;
    document.getElementById("no-match").hidden = matches > 0;
    document.getElementById("list").hidden = matches === 0;
  }

  function show(event) {
    const [name, query] = location.hash.slice(1).split("?");
    const views = [...document.querySelectorAll(".view")];
    const shown = views.find((view) => view.id === name) ?? views[0];
    for (const view of views) view.classList.toggle("shown", view === shown);
    for (const link of document.querySelectorAll("header nav a")) {
      link.ariaCurrent = shown.id.startsWith(link.hash.slice(1)) ? "page" : null;
    }
    if (form && shown === views[0]) {
      const given = new URLSearchParams(query);
      for (const field in tests) form.elements[field].value = given.get(field) ?? "";
      filter();
    }
    if (event) shown.querySelector("h1").focus();
    scrollTo(0, 0);
  }

  form?.addEventListener("submit", (event) => event.preventDefault());
  form?.addEventListener("input", () => {
    history.replaceState(null, "", `#incidents?${new URLSearchParams(filters())}`);
    filter();
  });
  addEventListener("hashchange", show);
  show();
});
